/* contrast.h: one slow call beside the mean of some typical ones, by path of calls.
 *
 * Recursion is folded into the outermost call of its function, so that its cost is in one place. */
#pragma once

#include "report/answers/invocations.h"
#include "report/call_tree.h"

enum tw_side { TW_SLOW, TW_TYPICAL };

// For one call.
struct tw_side_cost {
	double calls, instructions, self;
	double total, kernel, off_cpu; // these three with its callees
};

struct tw_contrast_node {
	uint32_t parent; // an earlier node; the first has TW_NO_PATH
	uint32_t function;
	struct tw_side_cost sides[2];
	uint32_t caller;    // the function that the slow call first entered it from
	uint64_t call_site; // in that function's image; 0: unknown
};

typedef TW_VEC(struct tw_contrast_node) tw_contrast;

// `population` chooses calls, among them the typical ones, whose ids are the keys of `typical`.
bool tw_contrast_build(struct tw_timeline *timeline, const struct tw_invocation *slow,
		       const struct tw_choice *population, const struct tw_map *typical,
		       tw_contrast *out, struct tw_error *err);
