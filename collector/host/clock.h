/* clock.h: reads the system's clocks. */
#pragma once

#include "base/tsc.h"

#include <stdint.h>
#include <time.h>

static inline uint64_t tw_clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

// A TSC reading, and a clock's at the same moment: CLOCK_MONOTONIC_RAW, unless another is named.
struct tw_tsc_sample {
	uint64_t tsc, ns;
};

// Keeps the tightest of a few tries, as an interrupt may come between the two readings.
static inline struct tw_tsc_sample tw_tsc_sample_with(clockid_t clock)
{
	struct tw_tsc_sample best = { 0 };
	uint64_t narrowest = UINT64_MAX;
	for (int i = 0; i < 5; i++) {
		uint64_t before = tw_rdtsc(), ns = tw_clock_ns(clock);
		__builtin_ia32_lfence();
		uint64_t width = tw_rdtsc() - before;
		if (width < narrowest) {
			narrowest = width;
			best = (struct tw_tsc_sample){ before + width / 2, ns };
		}
	}
	return best;
}

static inline struct tw_tsc_sample tw_tsc_sample_now(void)
{
	return tw_tsc_sample_with(CLOCK_MONOTONIC_RAW);
}

// The TSC at a CLOCK_MONOTONIC_RAW time between two samples. Counting back from the later one,
// which should be fresh, keeps the error small however long the run is.
static inline uint64_t tw_tsc_at(struct tw_tsc_sample began, struct tw_tsc_sample now, uint64_t ns)
{
	double ticks_per_ns = (double)(now.tsc - began.tsc) / (double)(now.ns - began.ns);
	return now.tsc - (int64_t)((double)(int64_t)(now.ns - ns) * ticks_per_ns);
}
