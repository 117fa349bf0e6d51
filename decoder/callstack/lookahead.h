/* lookahead.h: gives a track's batches to its tracker once the gaps in them have their verdicts.
 *
 * Nearly every gap is settled by the next few chunks of trace. So the survey reads each chunk as it
 * is decoded, and the chunk waits here until then. If too much would wait, the survey decodes for
 * itself as far as it must. It decodes the whole track if the tracker needs to know about that. */
#pragma once

#include "decoder/callstack/gap_survey.h"
#include "decoder/pt/flow.h"

struct tw_waiting_chunk {
	struct tw_flow_chunk chunk;
	size_t gaps; // it waits until this many of the track's are settled
};

// Set the first four fields, and zero the rest. Must not move once it has begun.
struct tw_lookahead {
	struct tw_flow *flow;
	struct tw_flow_cursor *cursor;
	struct tw_call_tracker *tracker;
	struct tw_error *err;
	bool failed;

	const struct tw_time_range *range;
	bool whole;
	enum { TW_SURVEY_NOT_NEEDED, TW_SURVEY_RUNNING, TW_SURVEY_DONE } state;
	struct tw_gap_survey survey;
	size_t chunks, surveyed;                 // taken from the cursor, and shown to the survey
	TW_VEC(struct tw_waiting_chunk) waiting; // oldest first
	size_t waiting_branches;
	struct tw_flow_chunk current;
	size_t next_batch;
	TW_VEC(struct tw_flow_chunk) spare;
};

// Call this when the cursor has moved to `range`. With `whole`, no gap is given before the survey
// has ended: only then is it known which calls are certain. A track that comes twice in a row is
// surveyed once.
void tw_lookahead_begin(struct tw_lookahead *ahead, const struct tw_time_range *range, bool whole);
// Null at the track's end, and after a failure.
const struct tw_branch_batch *tw_lookahead_next(struct tw_lookahead *ahead);
void tw_lookahead_free(struct tw_lookahead *ahead);
