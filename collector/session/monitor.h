/* monitor.h: lets whoever watches a live summary take snapshots, and end the recording. */
#pragma once

#include "base/units.h"
#include "recording/format/metadata.h"

enum tw_monitor_request { TW_MONITOR_GO_ON, TW_MONITOR_SNAPSHOT, TW_MONITOR_END };

struct tw_monitor_state {
	const struct tw_setup *setup;
	uint64_t snapshots;  // in the file
	bool interval_ended; // and the listener has just been given all trace up to now
};

// An implementation puts this first in its own state.
struct tw_monitor {
	struct tw_duration interval;
	// Called after each turn of the main loop, so at least four times a second, and it must not
	// block. By the first call recording has begun, and the collector forks no more. The last
	// comes when the loop has ended, and its request is ignored.
	enum tw_monitor_request (*poll)(struct tw_monitor *self,
					const struct tw_monitor_state *state);
};
