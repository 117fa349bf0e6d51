/* latency.h: shows how long the calls of the chosen function take. */
#pragma once

#include "output/commands/query.h"

// The query's limit is the number of slowest calls that text lists.
bool tw_show_latency(const struct tw_query *query, struct tw_error *err);
