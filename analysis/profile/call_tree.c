/* call_tree.c: sums spans by the whole path of calls that led to them. */
#include "analysis/profile/call_tree.h"

bool tw_call_tree_path(struct tw_call_tree *tree, uint32_t parent, uint32_t function, uint32_t *out,
		       struct tw_error *err)
{
	uint64_t *found = tw_map_insert(&tree->children, (uint64_t)parent << 32 | function);
	if (!found)
		return tw_fail_memory(err);
	if (!*found) {
		struct tw_path path = { .parent = parent, .function = function };
		if (tree->paths.len == TW_NO_PATH || !tw_vec_push(&tree->paths, path))
			return tw_fail_memory(err);
		*found = tree->paths.len;
	}
	*out = *found - 1;
	return true;
}

bool tw_call_tree_add(struct tw_call_tree *tree, const struct tw_span *span, uint32_t *out,
		      struct tw_error *err)
{
	const struct tw_ancestor *parent = tw_ancestry_parent(&tree->open, span);
	if (!tw_call_tree_path(tree, parent ? parent->data : TW_NO_PATH, span->function, out, err))
		return false;
	struct tw_path *path = &tree->paths.items[*out];
	path->calls += !(span->flags & TW_SPAN_CUT_START);
	path->instructions += span->self_instructions;
	tw_time_add(&path->self, span->self);
	tw_time_add(&path->total, span->end - span->start);
	return tw_ancestry_push(&tree->open, span, *out, err);
}

static bool add_spans(void *tree, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	uint32_t path;
	for (size_t i = 0; i < len; i++)
		if (!tw_call_tree_add(tree, &spans[i], &path, err))
			return false;
	return true;
}

static bool begin_track(void *tree, const struct tw_track *track, struct tw_error *err)
{
	(void)track;
	(void)err;
	((struct tw_call_tree *)tree)->open.len = 0;
	return true;
}

bool tw_call_tree_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_call_tree *out, struct tw_error *err)
{
	struct tw_span_sink sink = { out, .begin = begin_track, .spans = add_spans };
	return tw_timeline_walk(timeline, filter, TW_BY_ENTRY, &sink, err);
}

void tw_call_tree_free(struct tw_call_tree *tree)
{
	tw_vec_free(&tree->paths);
	tw_map_free(&tree->children);
	tw_vec_free(&tree->open);
}
