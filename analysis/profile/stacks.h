/* stacks.h: the distinct call stacks of the filtered spans, each with its self cost.
 *
 * Invariant: the costs of the stacks that end in a function add up to its self time, rounded. */
#pragma once

#include "analysis/profile/call_tree.h"

struct tw_stack {
	uint32_t function; // of the innermost frame
	uint32_t parent;   // index of the stack without that frame, which is lower; or TW_NO_PATH
	uint64_t self;     // in whole units
	uint64_t calls, instructions;
};

typedef TW_VEC(struct tw_stack) tw_stacks;

// `out` must start zeroed, and be freed even after a failure.
bool tw_stacks_build(struct tw_timeline *timeline, const struct tw_filter *filter, tw_stacks *out,
		     struct tw_error *err);
