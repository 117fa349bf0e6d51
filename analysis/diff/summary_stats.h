/* summary_stats.h: the figures that a comparison needs, from a summary in place of spans.
 *
 * A summary does not keep the order of calls, so an interval comes from the spread in a histogram.
 */
#pragma once

#include "analysis/diff/function_stats.h"
#include "analysis/latency/distribution.h"
#include "analysis/profile/call_graph.h"

// Set the first three fields, and zero the rest.
struct tw_summary_side {
	struct tw_timeline *timeline;
	const struct tw_filter *filter;
	enum tw_metric metric;
	struct tw_call_graph graph;
	TW_VEC(uint64_t) inclusive; // by function: the instructions of its outermost spans
};

// It must be closed even if this fails.
bool tw_summary_side_open(struct tw_summary_side *side, struct tw_error *err);
void tw_summary_side_close(struct tw_summary_side *side);

// Adds the selected spans of one function.
bool tw_summary_stats_add(const struct tw_summary_side *side, uint32_t function,
			  struct tw_function_stats *stats, struct tw_error *err);
// Adds the outermost calls of the filter's function to a total that has its `self` and
// `instructions`. Fills an empty distribution with their metric, if a histogram has just that.
bool tw_summary_stats_add_calls(const struct tw_summary_side *side, struct tw_function_stats *total,
				struct tw_distribution *calls, struct tw_error *err);
