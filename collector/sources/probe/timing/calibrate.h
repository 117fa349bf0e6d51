/* calibrate.h: measures the TSC's rate and the probes' overhead, by running the hooks in this
 * process. */
#pragma once

#include "base/error.h"
#include "recording/format/probe.h"

// A TSC reading, and CLOCK_MONOTONIC_RAW at the same moment.
struct tw_tsc_sample {
	uint64_t tsc, ns;
};

struct tw_tsc_sample tw_tsc_sample_now(void);

struct tw_calibration {
	struct tw_tsc_sample began;
	double ticks_per_ns;
	struct tw_probe_costs costs;
};

// Takes about 10 ms. Fails if probes cannot work on this machine.
bool tw_calibrate(bool light, struct tw_calibration *out, struct tw_error *err);
