/* call_graph.c: sums spans by caller and callee. */
#include "analysis/profile/call_graph.h"

#include "analysis/profile/ancestry.h"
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

// Numbers keys from 1, in the order in which they are first seen. 0 when memory runs out.
static uint64_t intern(struct tw_map *map, uint64_t key)
{
	uint64_t *value = tw_map_insert(map, key);
	if (value && !*value)
		*value = map->len;
	return value ? *value : 0;
}

// Finds or adds the edge. Returns its index + 1, or 0 when memory runs out.
static uint64_t find_edge(struct graph_builder *builder, uint32_t caller,
			  const struct tw_span *span)
{
	uint64_t found = intern(&builder->pairs, (uint64_t)caller << 32 | span->function);
	if (found && builder->by_site) {
		uint64_t site = intern(&builder->sites, span->call_site);
		found = site ? intern(&builder->site_edges, found << 32 | site) : 0;
	}
	if (found <= builder->graph->edges.len)
		return found;
	struct tw_edge edge = { .caller = caller,
				.callee = span->function,
				.call_site = builder->by_site ? span->call_site : 0 };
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
	uint64_t found = find_edge(builder, caller, span);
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
