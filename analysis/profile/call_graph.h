/* call_graph.h: sums spans by caller and callee.
 *
 * A span's caller is its parent on the timeline, so a tail call belongs to the caller's caller. */
#pragma once

#include "decoder/cost.h"
#include "decoder/timeline/timeline.h"

struct tw_call_graph {
	tw_costs costs; // by function
	tw_edges edges; // in the order in which they were first taken
	tw_edges roots; // for the spans that have no parent
};

// `out` must start zeroed, and be freed even after a failure.
bool tw_call_graph_build(struct tw_timeline *timeline, const struct tw_filter *filter, bool by_site,
			 struct tw_call_graph *out, struct tw_error *err);
void tw_call_graph_free(struct tw_call_graph *graph);
