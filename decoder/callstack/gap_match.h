/* gap_match.h: decides which frames live through each gap of a track.
 *
 * PT records no stack pointer. After a gap, the stack shows itself from the top down, as frames
 * whose calls were not seen return. Those frames are lined up against the stack from before the
 * gap, by function and return address. Of the alignments that agree with every return, the one that
 * needs the fewest lost calls and returns is taken. If there is none yet, the old frames are kept
 * aside until a later return reaches one of them, even after further gaps. */
#pragma once

#include "decoder/callstack/frames.h"
#include "decoder/callstack/reachability.h"

struct tw_gap_verdict {
	bool spanned;              // some frame lives through the gap; if not, the rest is unset
	uint32_t ended;            // how many calls on top of the stack ended in the gap
	uint32_t survivor;         // the function of the call below those
	uint64_t survivor_address; // where that is after the gap, perhaps past a tail call; 0:
				   // unknown
	TW_VEC(struct tw_seen_frame) entered; // the calls that began in the gap, innermost first
};

// A frame that may still be on the stack or, between frames, the unknown that a gap has left.
struct tw_assumed_frame {
	uint64_t return_address; // 0: unknown
	uint32_t function;
	uint32_t gap;     // of an unknown, its gap; of a frame, the first gap after it began
	uint32_t entered; // 1 + its index in the `entered` of the gap before that, or 0
	bool is_unknown;
};

struct tw_function_record {
	uint32_t frames; // in `stack`
	// One of its calls was recursive, or spanned a gap and was not seen to return. So which
	// call of it is running is never certain.
	bool ambiguous;
};

// Zero all but `reachability.functions`.
struct tw_gap_matcher {
	TW_VEC(struct tw_gap_verdict) verdicts; // by gap
	TW_VEC(struct tw_function_record) functions;
	TW_VEC(struct tw_assumed_frame) stack;
	size_t known; // none of this many entries at the bottom of `stack` is the unknown of a gap
	struct tw_reachability reachability;
};

// Takes what ran since the last gap: the frames that `stack` has seen, and those that it holds. A
// gap follows, unless the track has `ended`. False when memory runs out.
bool tw_gap_matcher_add(struct tw_gap_matcher *matcher, const struct tw_call_stack *stack,
			bool ended);
// How many of the first verdicts can no longer change.
size_t tw_gap_matcher_settled(struct tw_gap_matcher *matcher);
// Makes it ready for another track.
void tw_gap_matcher_reset(struct tw_gap_matcher *matcher);
void tw_gap_matcher_free(struct tw_gap_matcher *matcher);

static inline bool tw_gap_matcher_is_ambiguous(const struct tw_gap_matcher *matcher,
					       uint32_t function)
{
	return function < matcher->functions.len && matcher->functions.items[function].ambiguous;
}
