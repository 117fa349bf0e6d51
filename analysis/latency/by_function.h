/* by_function.h: the distribution of the calls of every function, in one pass. */
#pragma once

#include "analysis/latency/latency.h"

enum tw_latency_basis {
	TW_BASIS_TRACE,   // every whole call that the filter selects, exactly
	TW_BASIS_ROUNDED, // the same, but percentiles are within 1%
	TW_BASIS_RUN,     // every call of the run, with percentiles within 1%
};

struct tw_function_latency {
	struct tw_distribution distribution; // without a mean or a deviation
	enum tw_latency_basis basis;
};

// By function; may end before the last one.
typedef TW_VEC(struct tw_function_latency) tw_function_latencies;

// Takes each function's calls from where `latency` would: the summary, the trigger's own timing or
// the trace. `out` must start empty, and be freed even after a failure.
bool tw_latency_by_function(struct tw_timeline *timeline, const struct tw_filter *filter,
			    tw_function_latencies *out, struct tw_error *err);
void tw_function_latencies_free(tw_function_latencies *latencies);
