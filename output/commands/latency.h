/* latency.h: prints the percentiles, the histogram and the slowest of a function's calls. */
#pragma once

#include "output/commands/query.h"

// The query's limit is the number of slowest calls that text lists.
bool tw_show_latency(const struct tw_query *query, struct tw_error *err);
