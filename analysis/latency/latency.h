/* latency.h: measures the durations of a function's calls, and finds the slowest. */
#pragma once

#include "analysis/latency/distribution.h"
#include "decoder/timeline/calls.h"

struct tw_latency {
	const char *name; // the function's; as it was typed, if that matches several
	struct tw_distribution distribution;
	bool whole_run; // the distribution is of every call, from the trigger or a summary
	// Or else the several triggers whose one histogram includes it; or null.
	const char *timed_with;
	uint64_t cut; // calls whose length is unknown, as the trace holds only a part
	uint64_t with_gaps, uncertain; // of the others; the second are among the first
	unsigned losses;   // enum tw_loss: why calls may be missing from the distribution
	bool max_is_bound; // a call that is missing from it may be slower
	bool overwritten;  // the distribution lacks the calls that a ring buffer no longer held
	TW_VEC(struct tw_call) slowest; // slowest first; only the first may not be timed
};

// `filter` names the function, and `listed` limits `slowest`. Fails with TW_NOT_FOUND if there is
// no whole call. `out` must start zeroed, and be freed even after a failure.
bool tw_latency_measure(struct tw_timeline *timeline, const struct tw_filter *filter, size_t listed,
			struct tw_latency *out, struct tw_error *err);
void tw_latency_free(struct tw_latency *latency);

// Fills an empty distribution with every call of the run, if the trigger timed just what the filter
// selects. `name` is as in tw_latency.
bool tw_latency_of_run(const struct tw_timeline *timeline, const struct tw_filter *filter,
		       const char *name, struct tw_distribution *out, struct tw_error *err);
// How far the true length of a timed call can be from tw_call_time.
tw_time tw_call_uncertainty(const struct tw_call *call);
// Sets `name`, `cut` and `distribution` from the histograms of the functions that FUNC covers, in
// the summary that the filter means.
bool tw_latency_of_summary(struct tw_timeline *timeline, const struct tw_filter *filter,
			   struct tw_latency *out, struct tw_error *err);
