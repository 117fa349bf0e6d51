/* latency.h: prints the percentiles, the histogram and the slowest of a function's calls. */
#pragma once

#include "output/commands/query.h"

// The query's limit is the number of slowest calls that text lists. `out_losses` are those that
// bear on the figures, which may be fewer than the trace has.
bool tw_show_latency(const struct tw_query *query, unsigned *out_losses, struct tw_error *err);
