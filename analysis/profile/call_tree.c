/* call_tree.c: sums spans by their whole call path. */
#include "analysis/profile/call_tree.h"

#include "base/cleanup.h"
#include "decoder/timeline/spans.h"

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

bool tw_call_tree_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_call_tree *out, struct tw_error *err)
{
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_BY_ENTRY, err);
	uint32_t path;
	for (; tw_spans_next_track(&spans); out->open.len = 0)
		for (const struct tw_span *span; (span = tw_spans_next(&spans));)
			if (!tw_call_tree_add(out, span, &path, err))
				return false;
	return !spans.failed;
}

void tw_call_tree_free(struct tw_call_tree *tree)
{
	tw_vec_free(&tree->paths);
	tw_map_free(&tree->children);
	tw_vec_free(&tree->open);
}
