/* branches.h: a cursor over the branches that a filter selects, used like tw_span_cursor.
 *
 * A call's branches are those after the one that entered it, up to its return. Each batch is an
 * unbroken run of the flow, but branches may be left out between one batch and the next. */
#pragma once

#include "decoder/timeline/calls.h"

// The instructions of a track after the `after`th, up to the `last`th.
struct tw_instruction_range {
	uint64_t after, last;
};

struct tw_branch_cursor {
	const struct tw_track *track;
	// The event before the last batch, selected or not, which tells where and when the code of
	// the batch's first branch began. At a track's start it is a zeroed gap.
	struct tw_branch before;
	bool failed;

	struct tw_timeline *timeline;
	struct tw_filter filter;
	struct tw_error *err;
	struct tw_flow *source;
	struct tw_flow_cursor flow;
	struct tw_time_range range;
	struct tw_branch_batch rest, selected; // of the flow's last batch
	struct tw_branch previous;             // the event before `rest`
	// Many branches can share one time, so selected calls are found by instruction count.
	struct tw_span_cursor spans;
	TW_VEC(struct tw_instruction_range) calls;
	size_t next_call;
	uint64_t instructions;
};

// Fails, naming the sources that have branches, if this one has none.
struct tw_branch_cursor tw_branches_open(struct tw_timeline *timeline,
					 const struct tw_filter *filter, struct tw_error *err);
// For the branches of a call. It decodes little more than the call.
struct tw_branch_cursor tw_branches_of_call(struct tw_timeline *timeline,
					    const struct tw_call *call,
					    const struct tw_filter *found_by, struct tw_error *err);
bool tw_branches_next_track(struct tw_branch_cursor *cursor);
const struct tw_branch_batch *tw_branches_next(struct tw_branch_cursor *cursor);
void tw_branches_close(struct tw_branch_cursor *cursor);
