/* line_profile.h: the call graph, with calls and self costs attributed to source lines.
 *
 * Instruction counts are exact. Time is known only from branch to branch, and is spread evenly over
 * the instructions between. Code inlined from another file counts on the line that called it, so
 * every line is in the file that defines its function.
 *
 * Invariant: a function's lines add up to its self time, and the calls to it to its total time,
 * each rounded to whole units. */
#pragma once

#include "analysis/profile/call_graph.h"

struct tw_line_cost {
	uint32_t function, line;
	uint64_t time, instructions; // `time` is in whole units
};

struct tw_line_call {
	// The caller, or TW_NO_CALLER; the line of the call; and the inclusive cost. A recursive
	// call has no cost, as that is part of the outermost call's.
	struct tw_line_cost cost;
	uint32_t callee;
	uint64_t count; // of the calls whose entry was seen
};

struct tw_line_profile {
	TW_VEC(struct tw_line_call) calls; // those without a caller come first
	// Grouped by function, in the order of `calls`, and then sorted by line. Each group ends
	// with the function's first line, which takes the cost that has no line: that of a PLT
	// entry, or all of it if there are no branches or the filter makes frames of inlined
	// functions.
	TW_VEC(struct tw_line_cost) lines;
	uint64_t time, instructions; // the sum of `lines`
};

// `out` must start zeroed, and be freed even after a failure.
bool tw_line_profile_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			   struct tw_line_profile *out, struct tw_error *err);
void tw_line_profile_free(struct tw_line_profile *profile);
