/* feeder.h: turns one thread's probe events into spans, on a clock without the probes' cost. */
#pragma once

#include "decoder/probe/gap_search.h"
#include "decoder/probe/placement.h"

// Zero all from `next_interval` on.
struct tw_probe_feeder {
	struct tw_catalog *catalog;
	struct tw_functions *functions;
	const struct tw_tsc_scale *scale;
	struct tw_probe_frames frames; // with the builder
	struct tw_events events;       // those to come
	struct tw_probe_clock clock;
	const struct tw_track_events *kernel; // on that clock
	// Fills `kernel` as the clock moves; null if an earlier pass has.
	struct tw_placement *placement;

	size_t next_interval;
	struct tw_totals totals; // `user_time` is negative: the time of the intervals
	bool in_gap;
	bool gap_is_spanned;   // by the calls that are still open
	tw_event_list entered; // in that gap, as from tw_search_gap
};

// Goes on while tw_builder_wants_more. True when the events have run out.
bool tw_probe_feed(struct tw_probe_feeder *feeder);
// The track ends at a TSC, which is `raw_end` in measured time.
void tw_probe_feed_end(struct tw_probe_feeder *feeder, uint64_t tsc, tw_time raw_end);
void tw_probe_feeder_free(struct tw_probe_feeder *feeder);
