/* switches.h: a thread's context switches, from a perf event, with their times in TSC ticks. */
#pragma once

#include "base/vec.h"
#include "collector/perf/event.h"
#include "collector/sources/probe/timing/calibrate.h"

struct tw_probe_switch {
	uint64_t tsc;
	bool out, preempted;
};

// A zeroed one reports no switches.
struct tw_switches {
	struct tw_event event;
	TW_VEC(struct tw_probe_switch) seen; // by time; the owner empties it
};

// Sets errno if the kernel refuses.
bool tw_switches_open(struct tw_switches *switches, int32_t tid);
// Moves the kernel's records to `seen`, which drops its older half when it is full.
void tw_switches_drain(struct tw_switches *switches, const struct tw_calibration *calibration);
void tw_switches_close(struct tw_switches *switches);
