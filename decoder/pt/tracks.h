/* tracks.h: finds a recording's tracks, and the chunks that each is made of. */
#pragma once

#include "decoder/pt/worker.h"

// One thread's chunks in one snapshot, in order of time.
struct tw_thread_trace {
	uint32_t snapshot;
	const struct tw_thread *thread;
	tw_chunks chunks;
	uint64_t bytes;
	uint64_t first_tsc; // 0 if it has none
};

typedef TW_VEC(struct tw_thread_trace) tw_thread_traces;

struct tw_tracks {
	TW_VEC(struct tw_source_bytes) sources; // by stream
	tw_thread_traces traces;                // by track
	TW_VEC(struct tw_track) tracks;
	struct tw_clock clock;
	uint64_t unclaimed_bytes; // of CPUs, where no context switch tells the thread
	bool has_time;            // some TSC packet was found, and the TSC's rate is known
};

// False when memory runs out.
bool tw_tracks_find(const struct tw_recording *recording, struct tw_worker *worker,
		    struct tw_tracks *out);
void tw_tracks_free(struct tw_tracks *tracks);

// The first TSC in the chunks from `first` up to `end`, or 0.
uint64_t tw_first_tsc(struct tw_worker *worker, const struct tw_pt_setup *setup,
		      const struct tw_chunk *first, const struct tw_chunk *end);
