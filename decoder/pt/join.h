/* join.h: makes one track out of the branch buffers of its chunks, and hands it to the sink.
 *
 * Each segment was decoded as if it were a whole trace. Joining takes out the seams, puts in a gap
 * where two do not meet, and keeps time from running backwards. */
#pragma once

#include "decoder/pt/engines/branch_buffer.h"

struct tw_join {
	const struct tw_track *track;
	const struct tw_flow_sink *sink;
	enum tw_detail detail;
	bool counts_instructions; // as its clock

	struct tw_totals totals;
	bool begun;            // some branch has been delivered
	bool lost;             // bytes are missing before the next segment
	struct tw_branch last; // the latest branch; if it is an end, it is held back
	uint64_t carried;      // instructions since the last branch that was delivered
	uint64_t clock;        // instructions up to it
	tw_time last_packet;
	struct tw_branch_batch batch;
};

bool tw_join_chunk(struct tw_join *join, struct tw_branch_buffer *buffer, uint64_t position,
		   struct tw_error *err);
// Delivers the end, and completes the totals.
bool tw_join_finish(struct tw_join *join, struct tw_error *err);
