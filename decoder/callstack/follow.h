/* follow.h: follows one thread's branches with a stack, and so drives a span builder. */
#pragma once

#include "decoder/callstack/inlines.h"
#include "decoder/callstack/kernel_entry.h"
#include "decoder/callstack/stubs.h"

struct tw_follower {
	struct tw_stack stack;
	struct tw_away away;
	struct tw_inlines inlines;
	struct tw_stub_visit stub;
	uint64_t address; // where the last event led
	bool by_return;
};

// With `inlined` it needs every branch; else those of TW_DETAIL_CALLS will do.
bool tw_follower_init(struct tw_follower *follower, struct tw_functions *functions, bool inlined,
		      struct tw_builder *builder, struct tw_error *err);
void tw_follower_free(struct tw_follower *follower);

bool tw_follower_begin(struct tw_follower *follower, const struct tw_time_range *range);
bool tw_follow(struct tw_follower *follower, const struct tw_branch_batch *batch);
bool tw_follower_end(struct tw_follower *follower, const struct tw_totals *totals);
