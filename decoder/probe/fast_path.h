/* fast_path.h: takes the ordinary calls and returns among probe events in a tight loop. */
#pragma once

#include "decoder/probe/catalog.h"
#include "decoder/probe/clock.h"
#include "decoder/probe/frames.h"

// What the loop needs of a feeder.
struct tw_probe_run {
	struct tw_probe_frames *frames;
	struct tw_events *events;
	struct tw_probe_clock *clock;
	struct tw_totals *totals;
	const struct tw_tsc_scale *scale;
	const struct tw_catalog *catalog;
	tw_time until; // a measured time
};

// For TW_PASS_SUMMARY. Stops before any other event, and before one that is later than `until`.
void tw_probe_fast_path_run(const struct tw_probe_run *run);
