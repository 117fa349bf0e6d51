#include "analysis/profile/stacks.h"

#include "analysis/profile/rounding.h"
#include "base/cleanup.h"

// The path in the collapsed tree under which the callees of an original path go.
struct collapsed_parent {
	uint32_t path, depth;
};

static bool is_on_path(const struct tw_call_tree *tree, uint32_t path, uint32_t function)
{
	for (; path != TW_NO_PATH; path = tree->paths.items[path].parent)
		if (tree->paths.items[path].function == function)
			return true;
	return false;
}

// Each stack keeps its innermost frame and its set of functions, so no self or total time changes.
static bool collapse_recursion(const struct tw_call_tree *tree, struct tw_call_tree *out,
			       struct tw_error *err)
{
	tw_cleanup(tw_free) struct collapsed_parent *parents =
		calloc(tree->paths.len + 1, sizeof(*parents));
	if (!parents)
		return tw_fail_memory(err);
	for (size_t i = 0; i < tree->paths.len; i++) {
		const struct tw_path *path = &tree->paths.items[i];
		struct collapsed_parent parent = { TW_NO_PATH, 0 };
		if (path->parent != TW_NO_PATH)
			parent = parents[path->parent];
		uint32_t index;
		if (!tw_call_tree_path(out, parent.path, path->function, &index, err))
			return false;
		tw_time_add(&out->paths.items[index].self, path->self);
		out->paths.items[index].calls += path->calls;
		out->paths.items[index].instructions += path->instructions;
		bool repeats = parent.depth >= TW_STACK_DEPTH &&
			       is_on_path(out, parent.path, path->function);
		parents[i] =
			repeats ? parent : (struct collapsed_parent){ index, parent.depth + 1 };
	}
	return true;
}

bool tw_stacks_build(struct tw_timeline *timeline, const struct tw_filter *filter, tw_stacks *out,
		     struct tw_error *err)
{
	tw_cleanup(tw_call_tree_free) struct tw_call_tree tree = { 0 };
	tw_cleanup(tw_call_tree_free) struct tw_call_tree collapsed = { 0 };
	tw_cleanup(tw_vec_free) TW_VEC(tw_time) sums = { 0 }; // of self time, by function
	if (!tw_call_tree_build(timeline, filter, &tree, err) ||
	    !collapse_recursion(&tree, &collapsed, err))
		return false;
	tw_call_tree_free(&tree);
	tw_vec_each(path, &collapsed.paths) {
		if (!tw_vec_fill(&sums, (size_t)path->function + 1))
			return tw_fail_memory(err);
		struct tw_stack stack = {
			.function = path->function,
			.parent = path->parent,
			.self = tw_round_cumulative(&sums.items[path->function], path->self),
			.calls = path->calls,
			.instructions = path->instructions,
		};
		if (!tw_vec_push(out, stack))
			return tw_fail_memory(err);
	}
	return true;
}
