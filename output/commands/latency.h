/* latency.h: prints the percentiles, the histogram and the slowest of a function's calls. */
#pragma once

#include "analysis/latency/budget.h"
#include "output/commands/query.h"

bool tw_show_latency(const struct tw_query *query, const struct tw_latency *latency,
		     struct tw_error *err);
// Says how a budget stands: in a note unless it is met. Returns whether it is.
bool tw_show_budget(const struct tw_query *query, const struct tw_latency *latency,
		    struct tw_budget budget);
// Text only. It starts with a blank line.
bool tw_show_histogram(const struct tw_display *display, const struct tw_distribution *distribution,
		       enum tw_unit unit, struct tw_error *err);
