/* cost_tree.c: adds the spans of the slow call, and then of the typical calls, to one tree. */
#include "analysis/explain/cost_tree.h"

#include "base/cleanup.h"

struct cost_tree_builder {
	tw_cost_tree *nodes;
	struct tw_call_tree tree; // numbers the paths, and marks each open span with its node
	enum tw_cost_side side;
	const struct tw_map *wanted;
	struct tw_span call; // the outermost one, so far
	bool has_call, taking;
	TW_VEC(uint32_t) active;  // for each function, how many of its spans are open
	TW_VEC(uint32_t) node_of; // for each active function
};

static void free_builder(struct cost_tree_builder *builder)
{
	tw_call_tree_free(&builder->tree);
	tw_vec_free(&builder->active);
	tw_vec_free(&builder->node_of);
}

// Pops the frames that `span` lies outside, or all if it is null. A function that made a tail call
// stays on the stack, as the parent of its target.
static void leave(struct cost_tree_builder *builder, const struct tw_span *span)
{
	for (tw_ancestry *open = &builder->tree.open; open->len; open->len--) {
		const struct tw_ancestor *last = tw_vec_last(open);
		if (span && last->depth < span->depth + !!(span->flags & TW_SPAN_TAIL))
			return;
		builder->active.items[last->function]--;
	}
}

static bool find_node(struct cost_tree_builder *builder, const struct tw_span *span, uint32_t *out,
		      struct tw_error *err)
{
	const tw_ancestry *open = &builder->tree.open;
	*out = builder->active.items[span->function] ? builder->node_of.items[span->function] : 0;
	if (builder->active.items[span->function] || !open->len)
		return true;
	const struct tw_ancestor *caller = tw_vec_last(open);
	if (!tw_call_tree_path(&builder->tree, caller->data, span->function, out, err))
		return false;
	struct tw_cost_node node = { caller->data, .function = span->function };
	node.call_site = span->flags & TW_SPAN_TAIL ? 0 : span->call_site;
	return *out < builder->nodes->len || tw_vec_push(builder->nodes, node) ||
	       tw_fail_memory(err);
}

static bool add_span(struct cost_tree_builder *builder, const struct tw_span *span,
		     struct tw_error *err)
{
	tw_ancestry *open = &builder->tree.open;
	leave(builder, span);
	uint32_t node;
	if (!tw_vec_fill(&builder->active, (size_t)span->function + 1) ||
	    !tw_vec_fill(&builder->node_of, (size_t)span->function + 1))
		return tw_fail_memory(err);
	if (!find_node(builder, span, &node, err))
		return false;
	struct tw_mean_cost *cost = &builder->nodes->items[node].sides[builder->side];
	cost->calls++;
	cost->instructions += (double)span->self_instructions;
	cost->self += (double)span->self;
	tw_time duration = span->end - span->start;
	cost->uncertainty += (double)(duration - span->duration_min);
	if (open->len)
		builder->nodes->items[tw_vec_last(open)->data].sides[builder->side].uncertainty +=
			(double)(span->duration_max - duration);
	// A cycle of tail calls, as between an interpreter's handlers, must not grow the stack.
	if (open->len && tw_vec_last(open)->depth == span->depth &&
	    builder->active.items[span->function]) {
		tw_vec_last(open)->data = node;
		return true;
	}
	builder->active.items[span->function]++;
	builder->node_of.items[span->function] = node;
	return tw_ancestry_push(open, span, node, err);
}

static bool add_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct cost_tree_builder *builder = context;
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		bool inside =
			builder->has_call &&
			((span->depth > builder->call.depth && span->end <= builder->call.end) ||
			 tw_span_continues(&builder->call, span));
		if (!inside) {
			leave(builder, NULL);
			builder->call = *span;
			builder->has_call = true;
			builder->taking =
				builder->side == TW_SLOW || tw_map_find(builder->wanted, span->id);
		}
		if (builder->taking && !add_span(builder, span, err))
			return false;
	}
	return true;
}

static bool begin_track(void *context, const struct tw_track *track, struct tw_error *err)
{
	(void)track;
	(void)err;
	struct cost_tree_builder *builder = context;
	builder->has_call = false;
	return true;
}

static void average_and_total(tw_cost_tree *nodes, enum tw_cost_side side, double calls)
{
	for (size_t i = nodes->len; i--;) {
		struct tw_cost_node *node = &nodes->items[i];
		struct tw_mean_cost *cost = &node->sides[side];
		cost->calls /= calls;
		cost->instructions /= calls;
		cost->self /= calls;
		cost->uncertainty /= calls;
		cost->total += cost->self;
		cost->kernel += node->function == TW_FUNCTION_KERNEL ? cost->self : 0;
		cost->off_cpu += node->function == TW_FUNCTION_OFF_CPU ? cost->self : 0;
		if (!i)
			break;
		struct tw_mean_cost *above = &nodes->items[node->parent].sides[side];
		above->total += cost->total;
		above->kernel += cost->kernel;
		above->off_cpu += cost->off_cpu;
	}
}

bool tw_cost_tree_build(struct tw_timeline *timeline, const struct tw_call *slow,
			const struct tw_filter *population, const struct tw_map *typical,
			tw_cost_tree *out, struct tw_error *err)
{
	tw_cleanup(free_builder) struct cost_tree_builder builder = { out, .wanted = typical };
	struct tw_span_sink sink = { &builder, .begin = begin_track, .spans = add_spans };
	struct tw_cost_node root = { TW_NO_PATH, .function = slow->span.function };
	struct tw_filter one = tw_call_window(timeline, slow, population->inlined);
	uint32_t first;
	if (!tw_vec_push(out, root))
		return tw_fail_memory(err);
	if (!tw_call_tree_path(&builder.tree, TW_NO_PATH, root.function, &first, err) ||
	    !tw_timeline_walk(timeline, &one, TW_BY_ENTRY, &sink, err))
		return false;
	builder.side = TW_TYPICAL;
	if (typical->len && !tw_timeline_walk(timeline, population, TW_BY_ENTRY, &sink, err))
		return false;
	average_and_total(out, TW_SLOW, 1);
	average_and_total(out, TW_TYPICAL, (double)TW_MAX(typical->len, 1));
	return true;
}
