/* tracks.h: finds a recording's tracks, and the chunks that each is made of. */
#pragma once

#include "decoder/pt/worker.h"

struct tw_tracks {
	tw_stream_indexes streams;
	tw_thread_traces traces; // by track
	TW_VEC(struct tw_track) tracks;
	struct tw_clock clock;
	uint64_t unclaimed_bytes; // of per-CPU streams, where no switch record names the thread
	bool has_time;            // some TSC packet was found, and the TSC's rate is known
};

// False when memory runs out.
bool tw_tracks_find(const struct tw_recording *recording, struct tw_worker *worker,
		    struct tw_tracks *out);
void tw_tracks_free(struct tw_tracks *tracks);

// The first TSC in the chunks from `first` up to `end`, or 0.
uint64_t tw_first_tsc(struct tw_worker *worker, const struct tw_pt_setup *setup,
		      const struct tw_chunk *first, const struct tw_chunk *end);
