/* tracks.h: groups a probe recording's events into tracks, and measures each in a first pass. */
#pragma once

#include "decoder/probe/catalog.h"
#include "decoder/probe/clock.h"

// Subtracting the probes' cost shortens a track by `removed`. Its end stays fixed, because threads
// are compared at the snapshot's end, so its start is shown later than it really was.
struct tw_probe_track {
	struct tw_events events;
	struct tw_probe_costs costs;
	tw_time raw_start, raw_end; // as measured
	tw_time removed;
	uint64_t calls, thinned_calls; // in the recording, and left out of it
	struct tw_track_events kernel;
};

struct tw_probe_tracks {
	struct tw_tsc_scale scale;
	uint64_t origin; // as a perf time
	TW_VEC(struct tw_event_batch) batches;
	TW_VEC(struct tw_track) tracks;
	TW_VEC(struct tw_probe_track) details; // for each track
	TW_VEC(uint64_t) calls;                // for each of the catalog's entries
};

// `out` must be zeroed, and be freed even if this fails.
bool tw_probe_tracks_find(const struct tw_recording *recording, const struct tw_catalog *catalog,
			  struct tw_probe_tracks *out, struct tw_error *err);
void tw_probe_tracks_free(struct tw_probe_tracks *tracks);

// Where a perf time is on a track's clock: at one of its ends, if it lies outside.
tw_time tw_probe_tracks_place(const struct tw_probe_tracks *tracks, const struct tw_track *track,
			      uint64_t time);
