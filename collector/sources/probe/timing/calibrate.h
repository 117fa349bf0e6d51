/* calibrate.h: measures the TSC's rate and the probes' overhead, by running the hooks in this
 * process. */
#pragma once

#include "base/error.h"
#include "collector/host/clock.h"
#include "recording/format/probe.h"

struct tw_calibration {
	struct tw_tsc_sample began;
	double ticks_per_ns;
	struct tw_probe_costs costs;
};

// Takes about 10 ms. Fails if probes cannot work on this machine.
bool tw_calibrate(bool light, struct tw_calibration *out, struct tw_error *err);
