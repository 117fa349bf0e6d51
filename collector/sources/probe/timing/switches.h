/* switches.h: when a thread left its CPU and came back, where the kernel will tell. */
#pragma once

#include "base/vec.h"
#include "collector/perf/event.h"
#include "collector/sources/probe/timing/calibrate.h"

struct tw_cpu_change {
	uint64_t tsc;
	bool out, preempted;
};

// A zeroed one sees nothing.
struct tw_switches {
	struct tw_event event;
	TW_VEC(struct tw_cpu_change) seen; // by time; the owner empties it
};

// Sets errno if the kernel refuses.
bool tw_switches_open(struct tw_switches *switches, int32_t tid);
// Moves the kernel's records to `seen`, which forgets its oldest when it grows long.
void tw_switches_drain(struct tw_switches *switches, const struct tw_calibration *calibration);
void tw_switches_close(struct tw_switches *switches);
