/* cost_tree.h: a call tree that holds the cost of one slow call beside the mean of typical calls.
 *
 * Recursion is folded into the outermost call of its function, so that its cost is in one node.
 * The target of a tail call is a child of the function that jumped. Waits of different kinds, such
 * as two system calls, are different nodes.
 *
 * Where the kernel was traced, all that it ran counts as the self time of the outermost [kernel]
 * node, as it does where it was not. The nodes below say only how that time divides. */
#pragma once

#include "analysis/explain/population.h"
#include "analysis/profile/call_tree.h"
#include "decoder/events/detail.h"
#include "decoder/timeline/calls.h"

enum tw_cost_side { TW_SLOW, TW_TYPICAL };

// Per call of the root.
struct tw_mean_cost {
	double calls, instructions, self;
	double uncertainty;        // how much of `self` may belong to its caller or its callees
	double total, waits, gaps; // these three include callees; waits are outside user code
	double samples[TW_MAX_SAMPLED], fault_time; // without callees
	double kernel_time; // of a node inside [kernel]: on the CPU, with callees
	bool partial;       // a span of it is cut or has a gap, so `instructions` is a lower bound
};

struct tw_cost_node {
	uint32_t parent; // an earlier node; TW_NO_PATH for the root, which is the first
	uint32_t function;
	uint32_t entry; // the outermost [kernel] node above it, or 0
	struct tw_mean_cost sides[2];
	bool tail;          // its first call was a tail call
	uint64_t call_site; // of its first call, in the image of its parent; 0: unknown
	struct tw_wait wait;
	const struct tw_interval *longest; // of the slow call's, if the node is [off-cpu]
	bool is_handler;                   // of a signal, in the slow call
};

// A sample of the slow call.
struct tw_node_sample {
	struct tw_placed_sample placed;
	uint32_t node;
};

typedef TW_VEC(struct tw_node_sample) tw_node_samples;

typedef TW_VEC(struct tw_cost_node) tw_cost_tree;

// `filter` is the one that `population` was read with. Under its `on_cpu`, the tree has no time off
// the CPU.
bool tw_cost_tree_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			const struct tw_population *population, tw_cost_tree *out,
			tw_node_samples *samples, struct tw_error *err);

static inline bool tw_function_is_wait(uint32_t function)
{
	return function == TW_FUNCTION_KERNEL || function == TW_FUNCTION_OFF_CPU ||
	       function == TW_FUNCTION_HELD;
}

// Whether its time counts as that of its `entry`.
static inline bool tw_node_is_kernel_code(const struct tw_cost_node *node)
{
	return node->entry && !tw_function_is_off_cpu(node->function) &&
	       !tw_function_is_gap(node->function);
}

// How much longer the traced part of the slow call took than the mean typical call.
static inline tw_time tw_cost_tree_extra(const tw_cost_tree *tree)
{
	const struct tw_mean_cost *root = tree->items->sides;
	return tw_time_round(root[TW_SLOW].total - root[TW_TYPICAL].total);
}
