/* ranked_graph.h: the largest functions and edges of the call graph, in order, as gprof lists them.
 *
 * Ties are broken by name, so the order does not depend on how functions are numbered. */
#pragma once

#include "decoder/cost.h"
#include "decoder/timeline/timeline.h"

enum tw_graph_order { TW_GRAPH_BY_TOTAL, TW_GRAPH_BY_CALLS }; // largest first

struct tw_graph_options {
	enum tw_graph_order order;
	tw_time min_total;  // of functions and of edges
	uint64_t max_edges; // 0: no limit
	bool neighbours;    // also rank the functions at the far ends of the edges
};

struct tw_ranked_edge {
	uint32_t caller, callee;
	uint64_t calls;
	tw_time total;
	const struct tw_ranked_edge *next_in, *next_out; // with the same callee; the same caller
};

struct tw_graph_node {
	struct tw_cost cost;
	const struct tw_ranked_edge *first_in, *first_out;
	uint32_t rank; // its index in `ranking`, if it is there
	bool partial;  // its cost, and that of the edges into it, are lower bounds
	bool selected; // by the filter's function and `min_total`
};

struct tw_ranked_graph {
	struct tw_functions *functions;
	enum tw_graph_order order;
	tw_time time; // the sum of all self times
	TW_VEC(struct tw_ranked_edge) edges;
	TW_VEC(struct tw_graph_node) nodes; // indexed by function
	TW_VEC(uint32_t) ranking;           // functions
};

// A filter with a function but no call selects the edges into and out of that function.
// `out` must start zeroed, and be freed even after a failure.
bool tw_ranked_graph_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			   const struct tw_graph_options *options, struct tw_ranked_graph *out,
			   struct tw_error *err);
void tw_ranked_graph_free(struct tw_ranked_graph *graph);

static inline double tw_graph_share(const struct tw_ranked_graph *graph, tw_time time)
{
	return graph->time ? (double)time / (double)graph->time : 0;
}
