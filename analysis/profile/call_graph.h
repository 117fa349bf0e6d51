/* call_graph.h: sums spans by caller and callee.
 *
 * A span's caller is its parent on the timeline, so a tail call belongs to the caller's caller. */
#pragma once

#include "decoder/cost.h"
#include "decoder/timeline/timeline.h"

struct tw_edge {
	uint32_t caller, callee;
	uint64_t call_site; // 0 unless `by_site` was set
	uint64_t calls;     // the spans whose entry was seen
	tw_time total;      // time in recursive calls over this same edge counts once
	// Inclusive costs, of only the calls that are not inside another call of the callee.
	tw_time outermost;
	uint64_t outermost_instructions;
};

typedef TW_VEC(struct tw_edge) tw_edges;

#define TW_NO_CALLER UINT32_MAX

struct tw_call_graph {
	tw_costs costs; // by function
	tw_edges edges; // in the order in which they were first taken
	tw_edges roots; // for the spans that have no parent
};

// `out` must start zeroed, and be freed even after a failure.
bool tw_call_graph_build(struct tw_timeline *timeline, const struct tw_filter *filter, bool by_site,
			 struct tw_call_graph *out, struct tw_error *err);
void tw_call_graph_free(struct tw_call_graph *graph);
