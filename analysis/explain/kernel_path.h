/* kernel_path.h: follows a cause down into the kernel's own functions, if those were traced. */
#pragma once

#include "analysis/explain/cost_tree.h"

struct tw_kernel_path {
	uint32_t frames[8], count; // innermost first
	bool omits_callers;
};

// Of a [kernel] node, the calls that hold most of its extra time; of a wait inside one, the calls
// that led to the scheduler. Empty for any other node.
struct tw_kernel_path tw_kernel_path_find(struct tw_functions *functions,
					  const struct tw_cost_node *nodes, size_t count,
					  uint32_t node);
