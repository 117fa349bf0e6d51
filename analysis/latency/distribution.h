/* distribution.h: how durations are spread: their moments, their percentiles and a histogram. */
#pragma once

#include "base/map.h"
#include "recording/reader/recording.h"

struct tw_tally {
	tw_time value;
	uint64_t calls;
};

// A zeroed one is empty. Memory grows with the number of different durations, not of calls.
struct tw_distribution {
	uint64_t calls;
	tw_time min, max;
	double mean, stddev;
	double uncertainty;              // of a single call, on average
	TW_VEC(struct tw_tally) tallies; // rising
	struct tw_map counts;            // until it is sealed
};

// `doubt` is how far the truth can lie from `duration`.
bool tw_distribution_add(struct tw_distribution *spread, tw_time duration, tw_time doubt,
			 struct tw_error *err);
// Call this after the last addition, and before reading any figure.
bool tw_distribution_seal(struct tw_distribution *spread, struct tw_error *err);
// Fills an empty one with the trigger's calls of the whole run, if the recording has them.
bool tw_distribution_of_run(const struct tw_recording *recording, struct tw_distribution *out,
			    struct tw_error *err);
void tw_distribution_free(struct tw_distribution *spread);

// The least duration that at most one call in `one_in` exceeds, so 100 gives the 99th percentile.
// False if there are too few calls to tell.
bool tw_distribution_tail(const struct tw_distribution *spread, uint64_t one_in, tw_time *out);

#define TW_MAX_BINS 24

struct tw_bins {
	size_t count;
	tw_time edges[TW_MAX_BINS + 1]; // round numbers; a bin holds its lower edge
	uint64_t calls[TW_MAX_BINS];
};

// The bins are of equal width if the durations are of one order, else logarithmic.
struct tw_bins tw_distribution_bins(const struct tw_distribution *spread);
