/* graph.c: prints the call graph, as a table or for Graphviz. */
#include "output/commands/graph.h"

#include "base/cleanup.h"
#include "output/commands/coverage.h"
#include "output/table/escape.h"

static bool write_fields(const struct tw_ranked_graph *graph, struct tw_table *table,
			 struct tw_error *err)
{
	tw_vec_each(edge, &graph->edges) {
		tw_table_name(table, tw_function_name(graph->functions, edge->caller));
		tw_table_name(table, tw_function_name(graph->functions, edge->callee));
		tw_table_count(table, edge->calls);
		tw_table_time(table, edge->total);
		tw_table_unit(table);
		tw_table_bool(table, graph->nodes.items[edge->callee].partial);
		if (!tw_table_end_row(table, err))
			return false;
	}
	return true;
}

// Writes a function's list of incoming or outgoing edges, from `edge` on.
static bool write_edges(const struct tw_ranked_graph *graph, struct tw_table *table,
			const struct tw_ranked_edge *edge, bool incoming, struct tw_error *err)
{
	for (; edge; edge = incoming ? edge->next_in : edge->next_out) {
		uint32_t other = incoming ? edge->caller : edge->callee;
		tw_table_style(table, tw_function_style(other));
		bool partial = graph->nodes.items[edge->callee].partial;
		tw_table_time_at_least(table, edge->total, partial);
		tw_table_percent(table, tw_graph_share(graph, edge->total));
		tw_table_null(table);
		tw_table_count_at_least(table, edge->calls, partial);
		tw_table_function_between(table, incoming ? "  from  " : "  calls ",
					  tw_function_name(graph->functions, other), "");
		if (!tw_table_end_row(table, err))
			return false;
	}
	return true;
}

static bool write_text(const struct tw_ranked_graph *graph, struct tw_table *table,
		       struct tw_error *err)
{
	if (!graph->ranking.len)
		tw_table_line(table, TW_STYLE_PLAIN, "No calls.");
	tw_vec_each(function, &graph->ranking) {
		const struct tw_graph_node *node = &graph->nodes.items[*function];
		if (node->rank)
			tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
		tw_table_style(table, TW_STYLE_BOLD);
		tw_table_time_at_least(table, node->cost.total, node->partial);
		tw_table_percent(table, tw_graph_share(graph, node->cost.total));
		tw_table_time_at_least(table, node->cost.self, node->partial);
		tw_table_count_at_least(table, node->cost.calls, node->partial);
		tw_table_function(table, tw_function_name(graph->functions, *function));
		if (!tw_table_end_row(table, err) ||
		    !write_edges(graph, table, node->first_in, true, err) ||
		    !write_edges(graph, table, node->first_out, false, err))
			return false;
	}
	return true;
}

static bool write_dot(const struct tw_query *query, const struct tw_ranked_graph *graph,
		      struct tw_error *err)
{
	const struct tw_graph_node *nodes = graph->nodes.items;
	tw_cleanup(tw_buffer_free) struct tw_buffer dot = { 0 };
	tw_buffer_format(&dot,
			 "digraph calls {\n\tlabel=\"Source: %s. Clock: %s.\";\n"
			 "\tnode [shape=box, style=filled, fontname=sans];\n"
			 "\tedge [fontname=sans, fontsize=11];\n",
			 tw_source_name(tw_timeline_recording(query->timeline)->setup.source),
			 tw_clock_description(query->timeline));
	tw_vec_each(function, &graph->ranking) {
		const struct tw_cost *cost = &nodes[*function].cost;
		bool partial = nodes[*function].partial;
		tw_buffer_format(&dot, "\tn%u [label=\"", nodes[*function].rank);
		tw_escape_dot(&dot, tw_short_name(query->display.names,
						  tw_function_name(graph->functions, *function)));
		tw_buffer_format(
			&dot, "\\n%s (%.1f%%)\\nself %s, %s×\", fillcolor=\"0.07 %.2f 1\"%s];\n",
			tw_show_bound(tw_show_time(cost->total, query->unit), partial).text,
			100 * tw_graph_share(graph, cost->total),
			tw_show_bound(tw_show_time(cost->self, query->unit), partial).text,
			tw_show_bound(tw_show_count(cost->calls), partial).text,
			0.05 + 0.75 * tw_graph_share(graph, cost->self),
			*function < TW_FUNCTION_FIRST ? ", style=dashed" : "");
	}
	tw_vec_each(edge, &graph->edges) {
		bool partial = nodes[edge->callee].partial;
		tw_buffer_format(
			&dot, "\tn%u -> n%u [label=\" %s×\\n %s\", penwidth=%.1f];\n",
			nodes[edge->caller].rank, nodes[edge->callee].rank,
			tw_show_bound(tw_show_count(edge->calls), partial).text,
			tw_show_bound(tw_show_time(edge->total, query->unit), partial).text,
			1 + 4 * tw_graph_share(graph, edge->total));
	}
	tw_buffer_format(&dot, "}\n");
	if (dot.failed)
		return tw_fail_memory(err);
	fwrite(dot.data, 1, dot.len, query->display.stream);
	return true;
}

bool tw_show_graph(const struct tw_query *query, enum tw_graph_format format,
		   enum tw_graph_order order, struct tw_error *err)
{
	static const struct tw_column fields[] = {
		{ .field = "caller" }, { .field = "callee" }, { .field = "calls" },
		{ .field = "total" },  { .field = "unit" },   { .field = "partial" },
	};
	static const struct tw_column titles[] = {
		{ .title = "total" },
		{ .title = "%" },
		{ .title = "self" },
		{ .title = "calls" },
		{ .title = "function", .align = TW_ALIGN_LEFT },
	};
	struct tw_graph_options options = { order, query->min_duration, query->limit,
					    .neighbours = format == TW_GRAPH_DOT };
	tw_cleanup(tw_ranked_graph_free) struct tw_ranked_graph graph = { 0 };
	if (!tw_ranked_graph_build(query->timeline, &query->filter, &options, &graph, err))
		return false;
	if (format == TW_GRAPH_DOT)
		return write_dot(query, &graph, err);
	bool text = format == TW_GRAPH_TEXT;
	struct tw_display display = query->display;
	display.format = (enum tw_format)format;
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	return tw_table_open(&display, text ? titles : fields,
			     text ? TW_COUNT(titles) : TW_COUNT(fields), query->unit, &table,
			     err) &&
	       (text ? write_text : write_fields)(&graph, table, err) &&
	       tw_table_finish(table, err);
}
