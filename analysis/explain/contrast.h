/* contrast.h: one slow call beside the mean of some typical ones, by path of calls.
 *
 * Recursion is folded into the outermost call of its function, so that its cost is in one place.
 * A tail call is a callee of the function that jumped. */
#pragma once

#include "analysis/profile/call_tree.h"
#include "decoder/timeline/calls.h"

enum tw_side { TW_SLOW, TW_TYPICAL };

// For one call.
struct tw_side_cost {
	double calls, instructions, self;
	double doubt;                  // how much of `self` may belong to its caller or its callees
	double total, kernel, off_cpu; // these three with its callees
};

struct tw_contrast_node {
	uint32_t parent; // an earlier node; the first has TW_NO_PATH
	uint32_t function;
	struct tw_side_cost sides[2];
	uint64_t call_site; // of its first call, in the image of its parent; 0: unknown
};

typedef TW_VEC(struct tw_contrast_node) tw_contrast;

// `population` chooses calls, among them the typical ones, whose ids are the keys of `typical`.
bool tw_contrast_build(struct tw_timeline *timeline, const struct tw_call *slow,
		       const struct tw_filter *population, const struct tw_map *typical,
		       tw_contrast *out, struct tw_error *err);
