/* distribution.h: the mean, deviation, percentiles and histogram of a set of durations. */
#pragma once

#include "base/map.h"
#include "decoder/summary/histogram.h"
#include "recording/reader/recording.h"

struct tw_duration_count {
	tw_time value;
	uint64_t calls;
};

// A zeroed one is empty. Memory grows with the number of different durations, not of calls.
struct tw_distribution {
	uint64_t calls;
	tw_time min, max;
	double mean, stddev;
	double uncertainty;                      // of a single call, on average
	TW_VEC(struct tw_duration_count) values; // ascending
	struct tw_map counts; // from a duration to its calls, until it is finished
};

// `uncertainty` is how far the truth can lie from `duration`.
bool tw_distribution_add(struct tw_distribution *distribution, tw_time duration,
			 tw_time uncertainty, struct tw_error *err);
// Call this after the last addition, and before reading any figure.
bool tw_distribution_finish(struct tw_distribution *distribution, struct tw_error *err);
// Fills an empty one from the recording's histogram of all trigger calls, if it has one.
bool tw_distribution_of_run(const struct tw_recording *recording, struct tw_distribution *out,
			    struct tw_error *err);
// Fills an empty one from a function's histogram in a summary.
bool tw_distribution_of_histogram(const struct tw_call_histogram *histogram, enum tw_unit unit,
				  struct tw_distribution *out, struct tw_error *err);
void tw_distribution_free(struct tw_distribution *distribution);

// The least duration that at most one call in `one_in` exceeds, so 100 gives the 99th percentile.
// False if there are too few calls to tell.
bool tw_distribution_quantile(const struct tw_distribution *distribution, uint64_t one_in,
			      tw_time *out);

enum tw_stat {
	TW_STAT_MEAN,
	TW_STAT_P50,
	TW_STAT_P90,
	TW_STAT_P99,
	TW_STAT_P99_9,
	TW_STAT_P99_99,
	TW_STAT_MAX,
};

const char *tw_stat_name(enum tw_stat stat); // "p99.9"
uint64_t tw_stat_one_in(enum tw_stat stat);  // 0 unless it is a percentile
// False if there are too few calls to tell.
bool tw_distribution_stat(const struct tw_distribution *distribution, enum tw_stat stat,
			  tw_time *out);

#define TW_MAX_BINS 24

struct tw_bins {
	size_t count;
	tw_time edges[TW_MAX_BINS + 1]; // round numbers; a bin includes its lower edge
	uint64_t calls[TW_MAX_BINS];
};

// The bins are of equal width if the durations are of one order of magnitude, else logarithmic.
struct tw_bins tw_distribution_bins(const struct tw_distribution *distribution);
