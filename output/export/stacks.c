#include "output/export/stacks.h"

#include "analysis/profile/call_tree.h"
#include "base/cleanup.h"

// Where the callees of a path go in the shortened tree.
struct anchor {
	uint32_t path, depth;
};

static bool is_on_path(const struct tw_call_tree *tree, uint32_t path, uint32_t function)
{
	for (; path != TW_NO_PATH; path = tree->paths.items[path].parent)
		if (tree->paths.items[path].function == function)
			return true;
	return false;
}

// Each stack keeps its last frame and its set of functions, so no self or total time changes.
static bool shorten(const struct tw_call_tree *whole, struct tw_call_tree *out,
		    struct tw_error *err)
{
	tw_cleanup(tw_free) struct anchor *anchors = calloc(whole->paths.len + 1, sizeof(*anchors));
	if (!anchors)
		return tw_fail_memory(err);
	for (size_t i = 0; i < whole->paths.len; i++) {
		const struct tw_path *path = &whole->paths.items[i];
		struct anchor above = { TW_NO_PATH, 0 };
		if (path->parent != TW_NO_PATH)
			above = anchors[path->parent];
		uint32_t index;
		if (!tw_call_tree_path(out, above.path, path->function, &index, err))
			return false;
		tw_time_add(&out->paths.items[index].self, path->self);
		out->paths.items[index].calls += path->calls;
		out->paths.items[index].instructions += path->instructions;
		bool repeats = above.depth >= TW_STACK_DEPTH &&
			       is_on_path(out, above.path, path->function);
		anchors[i] = repeats ? above : (struct anchor){ index, above.depth + 1 };
	}
	return true;
}

static bool build(const struct tw_export *job, struct tw_call_tree *out, struct tw_error *err)
{
	tw_cleanup(tw_call_tree_free) struct tw_call_tree whole = { 0 };
	return tw_call_tree_build(job->timeline, job->filter, &whole, err) &&
	       shorten(&whole, out, err);
}

bool tw_export_stacks(const struct tw_export *job, struct tw_labels *labels, tw_stack_fn *visit,
		      void *context, struct tw_error *err)
{
	tw_cleanup(tw_call_tree_free) struct tw_call_tree tree = { 0 };
	tw_cleanup(tw_vec_free) TW_VEC(uint32_t) frames = { 0 };
	tw_cleanup(tw_vec_free) TW_VEC(tw_time) sums = { 0 }; // by function
	if (!build(job, &tree, err))
		return false;
	for (uint32_t i = 0; i < tree.paths.len; i++) {
		const struct tw_path *path = &tree.paths.items[i];
		frames.len = 0;
		for (uint32_t at = i; at != TW_NO_PATH; at = tree.paths.items[at].parent) {
			uint32_t label;
			if (!tw_labels_index(labels, tree.paths.items[at].function, &label, err))
				return false;
			if (!tw_vec_push(&frames, label))
				return tw_fail_memory(err);
		}
		if (!tw_vec_fill(&sums, (size_t)path->function + 1))
			return tw_fail_memory(err);
		struct tw_stack stack = {
			.frames = frames.items,
			.len = frames.len,
			.self = tw_whole_part(&sums.items[path->function], path->self),
			.calls = path->calls,
			.instructions = path->instructions,
		};
		if (!visit(context, &stack, err))
			return false;
	}
	return true;
}
