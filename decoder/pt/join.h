/* join.h: joins the branches of a track's chunks into one sequence.
 *
 * Each PSB segment was decoded as if it were a whole trace. Joining drops the end and the resume
 * where two segments meet, inserts a gap where they do not, and keeps time from running backwards.
 */
#pragma once

#include "decoder/pt/engines/branch_buffer.h"

typedef TW_VEC(struct tw_branch_batch) tw_branch_batches;

// Zero all but the first two fields.
struct tw_join {
	const struct tw_track *track;
	bool counts_instructions; // time is a count of instructions

	tw_branch_batches batches; // the output of the last tw_join_chunk
	struct tw_totals totals;

	tw_branches inserted;         // the branches in `batches` that no chunk holds
	struct tw_branch_batch batch; // the fields that the next batch will have
	bool begun;                   // some branch has been output
	bool lost;                    // bytes are missing before the next segment
	struct tw_branch last;        // the latest branch; if it is an end, it is held back
	uint64_t carried;             // instructions since the last branch that was output
	uint64_t clock;               // instructions up to that branch
	tw_time last_packet;
	struct tw_kernel_time stay; // since the last packet of control flow
	uint64_t kernel_bytes;      // timing packets of such stays
};

// The batches point into `buffer`, which is edited in place. False when memory runs out.
bool tw_join_chunk(struct tw_join *join, struct tw_branch_buffer *buffer, uint64_t position);
// Appends the track's last events to the batches, and completes the totals.
void tw_join_finish(struct tw_join *join);
void tw_join_free(struct tw_join *join);
