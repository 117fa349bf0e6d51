/* call_graph.c: sums spans by caller and callee. */
#include "analysis/profile/call_graph.h"

#include "analysis/profile/call_tree.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/timeline/spans.h"

struct graph_builder {
	struct tw_call_graph *graph;
	bool by_site;
	tw_ancestry open;         // `data` is the span's edge
	struct tw_map pairs;      // (caller, callee) to edge + 1; by site, to a number + 1
	struct tw_map sites;      // call site to a number + 1
	struct tw_map site_edges; // (pair's number, site's number) to edge + 1
	TW_VEC(uint32_t) active;  // for each edge, how many open spans took it
	TW_VEC(uint32_t) inside;  // for each function, how many of its spans are open
};

static void free_builder(struct graph_builder *builder)
{
	tw_vec_free(&builder->open);
	tw_map_free(&builder->pairs);
	tw_map_free(&builder->sites);
	tw_map_free(&builder->site_edges);
	tw_vec_free(&builder->active);
	tw_vec_free(&builder->inside);
}

// Finds or adds the edge. Returns its index + 1, or 0 when memory runs out.
static uint64_t find_edge(struct graph_builder *builder, uint32_t caller, uint32_t callee,
			  uint64_t call_site)
{
	uint64_t found = tw_map_intern(&builder->pairs, (uint64_t)caller << 32 | callee);
	if (found && builder->by_site) {
		uint64_t site = tw_map_intern(&builder->sites, call_site);
		found = site ? tw_map_intern(&builder->site_edges, found << 32 | site) : 0;
	}
	if (found <= builder->graph->edges.len)
		return found;
	struct tw_edge edge = { .caller = caller,
				.callee = callee,
				.call_site = builder->by_site ? call_site : 0 };
	bool added = tw_vec_push(&builder->graph->edges, edge) && tw_vec_push(&builder->active, 0);
	return added ? found : 0;
}

static void leave(struct graph_builder *builder, const struct tw_span *span)
{
	for (const struct tw_ancestor *left; (left = tw_ancestry_leave(&builder->open, span));) {
		builder->active.items[left->data]--;
		builder->inside.items[left->function]--;
	}
}

static bool add_span(struct graph_builder *builder, const struct tw_span *span,
		     struct tw_error *err)
{
	leave(builder, span);
	uint32_t caller = builder->open.len ? tw_vec_last(&builder->open)->function : TW_NO_CALLER;
	uint64_t found = find_edge(builder, caller, span->function, span->call_site);
	size_t functions = (size_t)span->function + 1;
	if (!found || !tw_vec_fill(&builder->inside, functions) ||
	    !tw_vec_fill(&builder->graph->costs, functions))
		return tw_fail_memory(err);
	tw_cost_add(&builder->graph->costs.items[span->function], span, span->unique);
	struct tw_edge *edge = &builder->graph->edges.items[found - 1];
	tw_time duration = span->end - span->start;
	edge->calls += !(span->flags & TW_SPAN_CUT_START);
	if (!builder->active.items[found - 1]++)
		tw_time_add(&edge->total, duration);
	if (!builder->inside.items[span->function]++) {
		tw_time_add(&edge->outermost, duration);
		edge->outermost_instructions += span->instructions;
	}
	return tw_ancestry_push(&builder->open, span, found - 1, err);
}

static bool add_edge(struct graph_builder *builder, const struct tw_edge *edge)
{
	uint64_t found = find_edge(builder, edge->caller, edge->callee, edge->call_site);
	if (found)
		tw_edge_add(&builder->graph->edges.items[found - 1], edge);
	return found;
}

static bool add_summary(struct graph_builder *builder, const struct tw_summary *summary,
			struct tw_error *err)
{
	struct tw_call_graph *graph = builder->graph;
	tw_vec_each(cost, &summary->costs)
		if (!tw_vec_push(&graph->costs, *cost))
			return tw_fail_memory(err);
	tw_vec_each(edge, &summary->edges)
		if (!add_edge(builder, edge))
			return tw_fail_memory(err);
	// Recursion that began before the trace was not known to be any when it was added up.
	tw_vec_each(edge, &graph->edges)
		edge->total = TW_MIN(edge->total, graph->costs.items[edge->callee].total);
	return true;
}

// A summary's edges are those of the whole run, so a part of it is added up from its stacks.
static bool add_paths(struct graph_builder *builder, const struct tw_call_tree *tree,
		      struct tw_error *err)
{
	const struct tw_path *paths = tree->paths.items;
	size_t count = tree->paths.len;
	tw_cleanup(tw_free) uint32_t *functions = calloc(count + 1, sizeof(*functions));
	tw_cleanup(tw_free) uint32_t *pairs = calloc(count + 1, sizeof(*pairs));
	tw_cleanup(tw_free) struct tw_edge *edges = calloc(count + 1, sizeof(*edges));
	if (!functions || !pairs || !edges)
		return tw_fail_memory(err);
	for (size_t i = 0; i < count; i++) {
		edges[i].caller = paths[i].parent == TW_NO_PATH ? TW_NO_CALLER
								: paths[paths[i].parent].function;
		edges[i].callee = functions[i] = paths[i].function;
		pairs[i] = find_edge(builder, edges[i].caller, edges[i].callee, 0);
		if (!pairs[i] || !tw_vec_fill(&builder->graph->costs, (size_t)functions[i] + 1))
			return tw_fail_memory(err);
	}
	if (!tw_call_tree_find_outermost(tree, functions, err) ||
	    !tw_call_tree_find_outermost(tree, pairs, err))
		return false;
	for (size_t i = count; i-- > 0;) {
		uint64_t instructions = edges[i].outermost_instructions + paths[i].instructions;
		edges[TW_MIN(paths[i].parent, count)].outermost_instructions += instructions;
		edges[i].calls = paths[i].calls;
		edges[i].total = pairs[i] ? paths[i].total : 0;
		edges[i].outermost = functions[i] ? paths[i].total : 0;
		edges[i].outermost_instructions = functions[i] ? instructions : 0;
		tw_cost_add_path(&builder->graph->costs.items[paths[i].function], &paths[i],
				 functions[i]);
		if (!add_edge(builder, &edges[i]))
			return tw_fail_memory(err);
	}
	return true;
}

static bool split_off_roots(struct tw_call_graph *graph, struct tw_error *err)
{
	size_t kept = 0;
	tw_vec_each(edge, &graph->edges) {
		if (edge->caller != TW_NO_CALLER)
			graph->edges.items[kept++] = *edge;
		else if (!tw_vec_push(&graph->roots, *edge))
			return tw_fail_memory(err);
	}
	graph->edges.len = kept;
	return true;
}

bool tw_call_graph_build(struct tw_timeline *timeline, const struct tw_filter *filter, bool by_site,
			 struct tw_call_graph *out, struct tw_error *err)
{
	tw_cleanup(free_builder) struct graph_builder builder = { .graph = out,
								  .by_site = by_site };
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	tw_cleanup(tw_call_tree_free) struct tw_call_tree tree = { 0 };
	if (summary && filter->function)
		return tw_call_tree_build(timeline, filter, &tree, err) &&
		       add_paths(&builder, &tree, err) && split_off_roots(out, err);
	if (summary)
		return add_summary(&builder, summary, err) && split_off_roots(out, err);
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_BY_ENTRY, err);
	for (; tw_spans_next_track(&spans); leave(&builder, NULL))
		for (const struct tw_span *span; (span = tw_spans_next(&spans));)
			if (!add_span(&builder, span, err))
				return false;
	return !spans.failed && split_off_roots(out, err);
}

void tw_call_graph_free(struct tw_call_graph *graph)
{
	tw_vec_free(&graph->costs);
	tw_vec_free(&graph->edges);
	tw_vec_free(&graph->roots);
}
