/* graph.h: shows callers and callees, as a table or as a picture for Graphviz. */
#pragma once

#include "output/commands/query.h"

// The first three are those of enum tw_format.
enum tw_graph_form { TW_GRAPH_TEXT, TW_GRAPH_CSV, TW_GRAPH_JSON, TW_GRAPH_DOT };

enum tw_graph_order { TW_GRAPH_BY_TOTAL, TW_GRAPH_BY_CALLS };

struct tw_graph_options {
	enum tw_graph_form form; // in place of the display's format
	enum tw_graph_order order;
};

// A function that is chosen without a call keeps the edges into and out of it.
bool tw_show_graph(const struct tw_query *query, const struct tw_graph_options *options,
		   struct tw_error *err);
