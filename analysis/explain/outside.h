/* outside.h: adds to causes what the kernel reported: their samples, and the other thread in a
 * wait. */
#pragma once

#include "analysis/explain/causes.h"

bool tw_causes_add_outside(struct tw_timeline *timeline, const struct tw_call *slow,
			   const tw_cost_tree *tree, const tw_node_samples *samples,
			   tw_causes *causes, struct tw_error *err);
