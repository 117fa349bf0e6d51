/* call_graph.h: sums spans by caller and callee.
 *
 * A span's caller is its parent on the timeline, so a tail call belongs to the caller's caller. */
#pragma once

#include "analysis/profile/profile.h"

struct tw_edge {
	uint32_t caller, callee;
	uint64_t call_site;    // 0 unless edges are kept by site
	uint64_t calls;        // the spans whose entry was seen
	tw_time total;         // an edge that recursion takes again inside itself counts once
	tw_time inclusive;     // the plain sum of the durations
	uint64_t instructions; // the plain sum, with those of callees
	// The same two sums, of the calls that lie in no other call of the callee.
	tw_time outermost;
	uint64_t outermost_instructions;
};

typedef TW_VEC(struct tw_edge) tw_edges;

#define TW_NO_CALLER UINT32_MAX

struct tw_call_graph {
	struct tw_profile profile;
	tw_edges edges; // in the order in which they were first taken
	tw_edges roots; // for the spans that have no parent
};

// `out` must start zeroed, and be freed even after a failure.
bool tw_call_graph_build(struct tw_timeline *timeline, const struct tw_filter *filter, bool by_site,
			 struct tw_call_graph *out, struct tw_error *err);
void tw_call_graph_free(struct tw_call_graph *graph);
