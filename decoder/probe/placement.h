/* placement.h: moves what the kernel reported from measured time to a track's own clock, from which
 * the probes' cost is gone. Each thing stays between the two probe events that it came between. */
#pragma once

#include "decoder/probe/clock.h"

// Follows one pass of a clock over a track's events.
struct tw_placement {
	const struct tw_track_events *measured; // the thread's
	struct tw_track_events *placed;
	tw_time next; // the measured time of the next thing to place
	size_t interval, edge, samples[TW_MAX_SAMPLED];
	bool failed; // memory ran out
};

struct tw_placement tw_placement_begin(const struct tw_track_events *measured,
				       const struct tw_probe_clock *start,
				       struct tw_track_events *placed);
// Places what lies between two readings of the clock. Call it whenever `after` has passed `next`.
// `in_gap` says that events were lost in between, and `is_last` that the track ends at `after`.
void tw_placement_step(struct tw_placement *placement, const struct tw_probe_clock *before,
		       const struct tw_probe_clock *after, bool in_gap, bool is_last);
// Moves all that was placed later by `shift`.
void tw_placement_end(struct tw_placement *placement, tw_time shift);

// tw_probe_clock_advance, which also places what the clock passes.
static inline void tw_placement_advance(struct tw_probe_clock *clock,
					struct tw_placement *placement, tw_time raw, uint32_t site,
					bool in_gap)
{
	if (placement->next >= raw) {
		tw_probe_clock_advance(clock, raw, site);
		return;
	}
	struct tw_probe_clock before = *clock;
	tw_probe_clock_advance(clock, raw, site);
	tw_placement_step(placement, &before, clock, in_gap, !site);
}
