/* push.h: the old callback interface, about to be removed. timeline.h includes it meanwhile.
 *
 * Use the cursors instead, and include their headers yourself: spans.h (also tw_timeline_sum and
 * tw_timeline_read_totals), calls.h (also tw_call_extend and tw_slowest_call), branches.h, and
 * resolve.h for tw_timeline_resolve. Nothing that is declared below may stay in use. */
#pragma once

#include "decoder/timeline/resolve.h"
#include "decoder/timeline/timeline.h"

struct tw_span_sink {
	void *context;
	bool (*begin)(void *context, const struct tw_track *track, struct tw_error *err);
	bool (*spans)(void *context, const struct tw_span *spans, size_t len, struct tw_error *err);
	bool (*end)(void *context, const struct tw_track *track, const struct tw_totals *totals,
		    struct tw_error *err);
	tw_costs *sums;
};
struct tw_flow_sink {
	void *context;
	bool (*begin)(void *context, const struct tw_track *track, struct tw_error *err);
	bool (*branches)(void *context, const struct tw_branch_batch *batch, struct tw_error *err);
	bool (*end)(void *context, const struct tw_track *track, const struct tw_totals *totals,
		    struct tw_error *err);
};
struct tw_call;
typedef bool tw_invocation_fn(void *context, const struct tw_call *call, struct tw_error *err);
#define tw_span_continues tw_call_extend
bool tw_timeline_walk(struct tw_timeline *timeline, const struct tw_filter *filter, int order,
		      const struct tw_span_sink *sink, struct tw_error *err);
bool tw_timeline_count(struct tw_timeline *timeline, const struct tw_filter *filter,
		       const struct tw_span_sink *sink, struct tw_error *err);
double tw_timeline_cycles_per_ns(const struct tw_timeline *timeline);
bool tw_invocations_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
			 tw_invocation_fn *take, void *context, struct tw_error *err);
bool tw_branch_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
		    const struct tw_flow_sink *sink, struct tw_error *err);
bool tw_branch_walk_after(struct tw_timeline *timeline, const struct tw_filter *filter,
			  const struct tw_flow_sink *sink, struct tw_branch *before,
			  struct tw_error *err);

#include "decoder/timeline/spans.h"
