/* gaps.h: carries the call stack across a gap in the trace.
 *
 * Which frames live through a gap is known only from what follows it. So a track with gaps is first
 * surveyed: followed with the stack cut at every gap, while gap_match.h takes note. The real pass
 * then ends, keeps and opens frames as its verdicts say.
 *
 * Invariant: a span that contains a gap is marked has-gap. It is also marked uncertain, unless the
 * code rules out that the call returned and was made again during the gap. */
#pragma once

#include "decoder/callstack/provisional.h"

struct tw_gaps {
	struct tw_gap_matcher *matcher;       // the survey fills it in, and the real pass reads it
	bool in_region;                       // the track is one call of its first function
	size_t count;                         // so far in the track
	const struct tw_gap_verdict *verdict; // of the current gap; null if nothing spans it
	struct tw_bounded_time start;         // of the current gap
	tw_provisional_calls *provisional;    // null unless calls may have to be corrected
};

// Call this after a survey has added verdicts, which may move them.
static inline void tw_gaps_refresh(struct tw_gaps *gaps)
{
	if (gaps->verdict)
		gaps->verdict = &gaps->matcher->verdicts.items[gaps->count - 1];
}

// The clock is at the gap's start. With `continues`, only the cause of the current gap changes.
void tw_gap_begin(struct tw_gaps *gaps, struct tw_call_stack *stack, enum tw_gap cause,
		  bool continues);
// The clock is at the gap's end, and execution resumes at `info`, perhaps in a new program.
void tw_gap_end(struct tw_gaps *gaps, struct tw_call_stack *stack, const struct tw_code_info *info,
		bool after_exec);
