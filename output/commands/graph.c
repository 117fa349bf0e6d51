/* graph.c: shows callers and callees, as a table or as a picture for Graphviz. */
#include "output/commands/graph.h"

#include "analysis/profile/call_graph.h"
#include "analysis/profile/coverage.h"
#include "base/cleanup.h"
#include "output/table/escape.h"

// Its lists hold edges + 1, in the graph's order.
struct node {
	uint32_t function;
	uint32_t first_in, first_out;
	bool shown;
};

struct link {
	uint32_t next_in, next_out;
};

struct view {
	struct tw_query query;
	enum tw_graph_order order;
	struct tw_functions *functions;
	const char *focus;
	struct tw_call_graph graph;
	tw_time time;
	TW_VEC(struct node) nodes; // by function, until they are sorted
	TW_VEC(struct link) links; // one for each edge
};

static void free_view(struct view *view)
{
	tw_call_graph_free(&view->graph);
	tw_vec_free(&view->nodes);
	tw_vec_free(&view->links);
}

static const struct tw_cost *cost_of(const struct view *view, uint32_t function)
{
	return &view->graph.profile.functions.items[function];
}

static double share(const struct view *view, tw_time time)
{
	return view->time ? (double)time / (double)view->time : 0;
}

static int compare_edges(const void *a, const void *b, void *context)
{
	const struct view *view = context;
	const struct tw_edge *left = a, *right = b;
	int order = view->order == TW_GRAPH_BY_CALLS ? TW_COMPARE(right->calls, left->calls)
						     : TW_COMPARE(right->total, left->total);
	if (!order)
		order = tw_function_compare(view->functions, left->caller, right->caller);
	return order ? order : tw_function_compare(view->functions, left->callee, right->callee);
}

static int compare_nodes(const void *a, const void *b, void *context)
{
	const struct node *left = a, *right = b;
	if (!left->shown || !right->shown)
		return right->shown - left->shown;
	struct tw_edge keys[2];
	for (size_t i = 0; i < 2; i++) {
		uint32_t function = i ? right->function : left->function;
		const struct tw_cost *cost = cost_of(context, function);
		keys[i] = (struct tw_edge){ function, function, .calls = cost->calls,
					    .total = cost->total };
	}
	return compare_edges(&keys[0], &keys[1], context);
}

static bool choose_edges(struct view *view, struct tw_error *err)
{
	tw_edges *edges = &view->graph.edges;
	if (!tw_vec_fill(&view->nodes, view->graph.profile.functions.len) ||
	    !tw_vec_fill(&view->links, edges->len))
		return tw_fail_memory(err);
	for (uint32_t function = 0; function < view->nodes.len; function++) {
		const struct tw_cost *cost = cost_of(view, function);
		bool shown = cost->spans && cost->total >= view->query.min_duration &&
			     (!view->focus ||
			      tw_function_matches(view->functions, function, view->focus));
		view->nodes.items[function] = (struct node){ function, .shown = shown };
	}
	size_t kept = 0;
	tw_vec_each(edge, edges)
		if (edge->total >= view->query.min_duration &&
		    (view->nodes.items[edge->caller].shown ||
		     view->nodes.items[edge->callee].shown))
			edges->items[kept++] = *edge;
	if (kept)
		qsort_r(edges->items, kept, sizeof(struct tw_edge), compare_edges, view);
	edges->len = view->query.limit ? TW_MIN(kept, view->query.limit) : kept;
	return true;
}

// `neighbours` also shows the functions at the far ends of the focus's edges.
static void order_nodes(struct view *view, bool neighbours)
{
	for (size_t i = view->graph.edges.len; i--;) {
		const struct tw_edge *edge = &view->graph.edges.items[i];
		struct node *caller = &view->nodes.items[edge->caller];
		struct node *callee = &view->nodes.items[edge->callee];
		view->links.items[i] = (struct link){ callee->first_in, caller->first_out };
		callee->first_in = caller->first_out = i + 1;
	}
	tw_vec_each(node, &view->nodes) {
		bool linked = node->first_in || node->first_out;
		node->shown =
			linked ? node->shown || neighbours : node->shown && !view->query.limit;
	}
	if (view->nodes.len)
		qsort_r(view->nodes.items, view->nodes.len, sizeof(struct node), compare_nodes,
			view);
	while (view->nodes.len && !tw_vec_last(&view->nodes)->shown)
		view->nodes.len--;
}

static bool write_fields(struct view *view, struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .field = "caller" }, { .field = "callee" }, { .field = "calls" },
		{ .field = "total" },  { .field = "unit" },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(&view->query.display, columns, TW_COUNT(columns), view->query.unit,
			   &table, err))
		return false;
	tw_vec_each(edge, &view->graph.edges) {
		tw_table_name(table, tw_function_name(view->functions, edge->caller));
		tw_table_name(table, tw_function_name(view->functions, edge->callee));
		tw_table_count(table, edge->calls);
		tw_table_time(table, edge->total);
		tw_table_unit(table);
		if (!tw_table_end_row(table, err))
			return false;
	}
	return tw_table_finish(table, err);
}

static bool write_edges(const struct view *view, struct tw_table *table, uint32_t first,
			bool callers, struct tw_error *err)
{
	for (uint32_t at = first; at;) {
		const struct tw_edge *edge = &view->graph.edges.items[at - 1];
		uint32_t other = callers ? edge->caller : edge->callee;
		tw_table_style(table, tw_function_style(other));
		tw_table_time(table, edge->total);
		tw_table_percent(table, share(view, edge->total));
		tw_table_null(table);
		tw_table_count(table, edge->calls);
		tw_table_format(table, "  %s %s", callers ? "from " : "calls",
				tw_function_name(view->functions, other));
		if (!tw_table_end_row(table, err))
			return false;
		at = callers ? view->links.items[at - 1].next_in
			     : view->links.items[at - 1].next_out;
	}
	return true;
}

static bool write_text(struct view *view, struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .title = "total" },
		{ .title = "%" },
		{ .title = "self" },
		{ .title = "calls" },
		{ .title = "function", .align = TW_ALIGN_LEFT },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(&view->query.display, columns, TW_COUNT(columns), view->query.unit,
			   &table, err))
		return false;
	order_nodes(view, false);
	tw_vec_each(node, &view->nodes) {
		const struct tw_cost *cost = cost_of(view, node->function);
		if (node != view->nodes.items)
			tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
		tw_table_style(table, TW_STYLE_BOLD);
		tw_table_time(table, cost->total);
		tw_table_percent(table, share(view, cost->total));
		tw_table_time(table, cost->self);
		tw_table_count(table, cost->calls);
		tw_table_text(table, tw_function_name(view->functions, node->function));
		if (!tw_table_end_row(table, err) ||
		    !write_edges(view, table, node->first_in, true, err) ||
		    !write_edges(view, table, node->first_out, false, err))
			return false;
	}
	return tw_table_finish(table, err);
}

static void draw_node(const struct view *view, size_t index, struct tw_buffer *dot)
{
	uint32_t function = view->nodes.items[index].function;
	const struct tw_cost *cost = cost_of(view, function);
	enum tw_unit unit = view->query.unit;
	tw_buffer_format(dot, "\tn%zu [label=\"", index);
	tw_escape_dot(dot, tw_function_name(view->functions, function));
	tw_buffer_format(dot, "\\n%s (%.1f%%)\\nself %s, %s×\", fillcolor=\"0.07 %.2f 1\"%s];\n",
			 tw_show_time(cost->total, unit).text, 100 * share(view, cost->total),
			 tw_show_time(cost->self, unit).text, tw_show_count(cost->calls).text,
			 0.05 + 0.75 * share(view, cost->self),
			 function < TW_FUNCTION_FIRST ? ", style=dashed" : "");
}

static bool write_dot(struct view *view, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer dot = { 0 };
	tw_cleanup(tw_free) uint32_t *index_of = calloc(view->nodes.len + 1, sizeof(uint32_t));
	if (!index_of)
		return tw_fail_memory(err);
	order_nodes(view, true);
	tw_buffer_format(&dot,
			 "digraph calls {\n\tlabel=\"Source: %s. Clock: %s.\";\n"
			 "\tnode [shape=box, style=filled, fontname=sans];\n"
			 "\tedge [fontname=sans, fontsize=11];\n",
			 tw_source_name(tw_timeline_recording(view->query.timeline)->setup.source),
			 tw_clock_description(view->query.timeline));
	for (size_t i = 0; i < view->nodes.len; i++) {
		index_of[view->nodes.items[i].function] = i;
		draw_node(view, i, &dot);
	}
	tw_vec_each(edge, &view->graph.edges)
		tw_buffer_format(&dot, "\tn%u -> n%u [label=\" %s×\\n %s\", penwidth=%.1f];\n",
				 index_of[edge->caller], index_of[edge->callee],
				 tw_show_count(edge->calls).text,
				 tw_show_time(edge->total, view->query.unit).text,
				 1 + 4 * share(view, edge->total));
	tw_buffer_format(&dot, "}\n");
	if (dot.failed)
		return tw_fail_memory(err);
	fwrite(dot.data, 1, dot.len, view->query.display.stream);
	return true;
}

bool tw_show_graph(const struct tw_query *query, const struct tw_graph_options *options,
		   struct tw_error *err)
{
	tw_cleanup(free_view) struct view view = { *query, options->order,
						   .functions =
							   tw_timeline_functions(query->timeline) };
	// Choosing the function's calls would hide who made them.
	if (query->filter.call == TW_CALL_ANY)
		view.focus = tw_take(view.query.filter.function);
	if (!tw_call_graph_build(query->timeline, &view.query.filter, false, &view.graph, err) ||
	    !choose_edges(&view, err))
		return false;
	view.time = tw_profile_sum(&view.graph.profile).self;
	if (options->form == TW_GRAPH_DOT)
		return write_dot(&view, err);
	view.query.display.format = (enum tw_format)options->form;
	return options->form == TW_GRAPH_TEXT ? write_text(&view, err) : write_fields(&view, err);
}
