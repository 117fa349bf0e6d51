/* ranked_graph.c: selects and sorts the functions and edges of the call graph. */
#include "analysis/profile/ranked_graph.h"

#include "analysis/profile/call_graph.h"
#include "analysis/profile/groups.h"
#include "base/cleanup.h"
#include "decoder/timeline/losses.h"

static int compare_edges(const void *a, const void *b, void *context)
{
	const struct tw_ranked_graph *graph = context;
	const struct tw_ranked_edge *left = a, *right = b;
	int order = graph->order == TW_GRAPH_BY_CALLS ? TW_COMPARE(right->calls, left->calls)
						      : TW_COMPARE(right->total, left->total);
	if (!order)
		order = tw_function_compare(graph->functions, left->caller, right->caller);
	return order ? order : tw_function_compare(graph->functions, left->callee, right->callee);
}

static int compare_functions(const void *a, const void *b, void *context)
{
	const struct tw_ranked_graph *graph = context;
	uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
	const struct tw_cost *left = &graph->nodes.items[first].cost;
	const struct tw_cost *right = &graph->nodes.items[second].cost;
	int order = graph->order == TW_GRAPH_BY_CALLS ? TW_COMPARE(right->calls, left->calls)
						      : TW_COMPARE(right->total, left->total);
	return order ? order : tw_function_compare(graph->functions, first, second);
}

static bool rank_edges(struct tw_ranked_graph *graph, const tw_edges *all,
		       const struct tw_graph_options *options, struct tw_error *err)
{
	struct tw_graph_node *nodes = graph->nodes.items;
	tw_vec_each(edge, all) {
		struct tw_ranked_edge ranked = { edge->caller, edge->callee, edge->calls,
						 .total = edge->total };
		bool selected = nodes[edge->caller].selected || nodes[edge->callee].selected;
		if (selected && edge->total >= options->min_total &&
		    !tw_vec_push(&graph->edges, ranked))
			return tw_fail_memory(err);
	}
	if (graph->edges.len)
		qsort_r(graph->edges.items, graph->edges.len, tw_vec_item_size(&graph->edges),
			compare_edges, graph);
	if (options->max_edges)
		graph->edges.len = TW_MIN(graph->edges.len, options->max_edges);
	for (size_t i = graph->edges.len; i--;) {
		struct tw_ranked_edge *edge = &graph->edges.items[i];
		edge->next_in = nodes[edge->callee].first_in;
		edge->next_out = nodes[edge->caller].first_out;
		nodes[edge->callee].first_in = nodes[edge->caller].first_out = edge;
	}
	return true;
}

static bool rank_functions(struct tw_ranked_graph *graph, const struct tw_graph_options *options,
			   struct tw_error *err)
{
	tw_vec_each(node, &graph->nodes) {
		bool ranked = node->first_in || node->first_out
				      ? node->selected || options->neighbours
				      : node->selected && !options->max_edges;
		if (ranked && !tw_vec_push(&graph->ranking, node - graph->nodes.items))
			return tw_fail_memory(err);
	}
	if (graph->ranking.len)
		qsort_r(graph->ranking.items, graph->ranking.len, tw_vec_item_size(&graph->ranking),
			compare_functions, graph);
	for (uint32_t rank = 0; rank < graph->ranking.len; rank++)
		graph->nodes.items[graph->ranking.items[rank]].rank = rank;
	return true;
}

bool tw_ranked_graph_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			   const struct tw_graph_options *options, struct tw_ranked_graph *out,
			   struct tw_error *err)
{
	// Filtering the spans by function would hide its callers, so select it afterwards.
	struct tw_filter spans = *filter;
	const char *focus = filter->call == TW_CALL_ANY ? tw_take(spans.function) : NULL;
	tw_cleanup(tw_call_graph_free) struct tw_call_graph all = { 0 };
	unsigned losses;
	if (!tw_call_graph_build(timeline, &spans, false, &all, err) ||
	    !tw_losses_find(timeline, &spans, &losses, err))
		return false;
	out->functions = tw_timeline_functions(timeline);
	out->order = options->order;
	tw_vec_each(cost, &all.costs) {
		struct tw_graph_node node = { .cost = *cost };
		node.partial = tw_losses_of_function(timeline, losses, out->nodes.len);
		node.selected =
			cost->spans && cost->total >= options->min_total &&
			(!focus || tw_function_matches(out->functions, out->nodes.len, focus));
		tw_time_add(&out->time, cost->self);
		if (!tw_vec_push(&out->nodes, node))
			return tw_fail_memory(err);
	}
	return rank_edges(out, &all.edges, options, err) && rank_functions(out, options, err);
}

void tw_ranked_graph_free(struct tw_ranked_graph *graph)
{
	tw_vec_free(&graph->edges);
	tw_vec_free(&graph->nodes);
	tw_vec_free(&graph->ranking);
}
