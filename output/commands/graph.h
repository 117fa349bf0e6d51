/* graph.h: prints the call graph, as a table or for Graphviz. */
#pragma once

#include "analysis/profile/ranked_graph.h"
#include "output/commands/query.h"

// Replaces the display's format. The first three match enum tw_format.
enum tw_graph_format { TW_GRAPH_TEXT, TW_GRAPH_CSV, TW_GRAPH_JSON, TW_GRAPH_DOT };

bool tw_show_graph(const struct tw_query *query, enum tw_graph_format format,
		   enum tw_graph_order order, struct tw_error *err);
