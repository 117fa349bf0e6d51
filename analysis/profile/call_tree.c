/* call_tree.c: sums spans by their whole call path. */
#include "analysis/profile/call_tree.h"

#include "base/cleanup.h"
#include "decoder/timeline/filter.h"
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
	path->cut += !!(span->flags & TW_SPAN_CUT);
	path->instructions += span->self_instructions;
	tw_time_add(&path->self, span->self);
	tw_time_add(&path->total, span->end - span->start);
	return tw_ancestry_push(&tree->open, span, *out, err);
}

// A summary's stacks that the filter selects become paths; the others stay TW_NO_PATH. A tail call
// is selected with the function that made it, but its path lies beside that one's.
static bool add_stacks(const struct tw_summary *summary, struct tw_matcher *matcher,
		       struct tw_call_tree *tree, struct tw_error *err)
{
	tw_cleanup(tw_free) uint32_t *paths = calloc(summary->stacks.len + 1, sizeof(*paths));
	if (!paths)
		return tw_fail_memory(err);
	tw_vec_each(stack, &summary->stacks) {
		uint32_t parent = stack->parent == TW_NO_PATH ? TW_NO_PATH : paths[stack->parent];
		bool selected = parent != TW_NO_PATH || !matcher->func ||
				tw_matcher_covers(matcher, stack->function);
		if (parent != TW_NO_PATH && stack->tail)
			parent = tree->paths.items[parent].parent;
		uint32_t index = TW_NO_PATH;
		if (selected && !tw_call_tree_path(tree, parent, stack->function, &index, err))
			return false;
		paths[stack - summary->stacks.items] = index;
		if (!selected)
			continue;
		struct tw_path *path = &tree->paths.items[index];
		path->calls += stack->calls;
		path->cut += stack->cut;
		path->instructions += stack->instructions;
		tw_time_add(&path->self, stack->self);
	}
	for (size_t i = tree->paths.len; i-- > 0;) {
		struct tw_path *path = &tree->paths.items[i];
		tw_time_add(&path->total, path->self);
		if (path->parent != TW_NO_PATH)
			tw_time_add(&tree->paths.items[path->parent].total, path->total);
	}
	return true;
}

bool tw_call_tree_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_call_tree *out, struct tw_error *err)
{
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	if (summary) {
		struct tw_matcher matcher = { tw_timeline_functions(timeline),
					      filter->function,
					      { 0 } };
		bool added = add_stacks(summary, &matcher, out, err);
		tw_vec_free(&matcher.known);
		return added;
	}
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

// Walks the tree depth first, counting the keys on the way from the root.
bool tw_call_tree_find_outermost(const struct tw_call_tree *tree, uint32_t *keys,
				 struct tw_error *err)
{
	struct links {
		uint32_t child, sibling; // each plus one
		bool is_outermost;
	};
	size_t count = tree->paths.len;
	tw_cleanup(tw_free) struct links *links = calloc(count + 1, sizeof(*links));
	tw_cleanup(tw_vec_free) TW_VEC(uint32_t) open = { 0 };
	for (size_t i = 0; links && i < count; i++) {
		struct links *parent = &links[TW_MIN(tree->paths.items[i].parent, count)];
		links[i].sibling = parent->child;
		parent->child = i + 1;
		if (!tw_vec_fill(&open, (size_t)keys[i] + 1))
			return tw_fail_memory(err);
	}
	if (!links)
		return tw_fail_memory(err);
	for (size_t at = count; at < count || links[at].child;) {
		if (links[at].child) {
			size_t child = links[at].child - 1;
			links[at].child = links[child].sibling;
			links[child].is_outermost = !open.items[keys[child]]++;
			at = child;
		} else {
			open.items[keys[at]]--;
			at = TW_MIN(tree->paths.items[at].parent, count);
		}
	}
	for (size_t i = 0; i < count; i++)
		keys[i] = links[i].is_outermost;
	return true;
}
