#include "analysis/profile/flame.h"

#include "base/cleanup.h"

struct ranked_path {
	tw_time total, off_cpu;
	uint32_t index; // in the tree
};

// A caller's total is at least its callee's and its index is lower, so it comes first.
static int largest_first(const void *left, const void *right)
{
	const struct ranked_path *a = left, *b = right;
	return a->total != b->total ? TW_COMPARE(b->total, a->total)
				    : TW_COMPARE(a->index, b->index);
}

bool tw_flame_build(struct tw_timeline *timeline, const struct tw_filter *filter, size_t limit,
		    struct tw_flame *out, struct tw_error *err)
{
	tw_cleanup(tw_call_tree_free) struct tw_call_tree tree = { 0 };
	if (!tw_call_tree_build(timeline, filter, &tree, err))
		return false;
	tw_cleanup(tw_vec_free) TW_VEC(struct ranked_path) ranked = { 0 };
	tw_cleanup(tw_vec_free) TW_VEC(uint32_t) ranks = { 0 };
	if (!tw_vec_fill(&ranked, tree.paths.len) || !tw_vec_fill(&ranks, tree.paths.len))
		return tw_fail_memory(err);
	for (uint32_t i = tree.paths.len; i-- > 0;) {
		const struct tw_path *path = &tree.paths.items[i];
		struct ranked_path *each = &ranked.items[i];
		tw_time_add(&each->off_cpu,
			    tw_function_is_off_cpu(path->function) ? path->self : 0);
		each->total = path->total;
		each->index = i;
		if (path->parent != TW_NO_PATH)
			tw_time_add(&ranked.items[path->parent].off_cpu, each->off_cpu);
	}
	tw_vec_sort(&ranked, largest_first);
	out->omitted = ranked.len - TW_MIN(ranked.len, limit);
	for (uint32_t rank = 0; rank < ranked.len - out->omitted; rank++) {
		const struct ranked_path *each = &ranked.items[rank];
		struct tw_flame_path kept = { tree.paths.items[each->index], each->off_cpu };
		ranks.items[each->index] = rank;
		if (kept.path.parent != TW_NO_PATH)
			kept.path.parent = ranks.items[kept.path.parent];
		if (!tw_vec_push(&out->paths, kept))
			return tw_fail_memory(err);
	}
	return true;
}
