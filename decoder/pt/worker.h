/* worker.h: decodes one chunk after another, on one thread, reusing its memory. */
#pragma once

#include "decoder/pt/engines/libipt.h"
#include "decoder/pt/packets/chunk.h"

// What all workers of a walk share.
struct tw_job {
	const struct tw_recording *recording;
	const struct tw_clock *clock;
	struct tw_blocks *blocks; // null: libipt does all
	enum tw_detail detail;
};

// A zeroed one is ready.
struct tw_worker {
	struct tw_segment_reader reader;
	struct tw_scan scan;
	TW_VEC(struct tw_packet_time) times;
	TW_VEC(uint32_t) counts;
	struct tw_fast *fast;
	struct tw_reference reference;
};

void tw_worker_free(struct tw_worker *worker);

// Bounds the packets in `scan`, into `times`. False when memory runs out.
bool tw_worker_bound(struct tw_worker *worker, const struct tw_clock *clock,
		     const struct tw_pt_segment *segment, tw_time earliest);

void tw_worker_decode(struct tw_worker *worker, const struct tw_job *job,
		      const struct tw_track *track, const struct tw_chunk *chunk,
		      struct tw_branch_buffer *buffer);

// Late, so that it gives the last mappings.
#define TW_UNKNOWN_PERF_TIME (UINT64_MAX - 1)

// The perf time by which the sideband is asked about a resume.
uint64_t tw_sideband_time(const struct tw_recording *recording, const struct tw_clock *clock,
			  const struct tw_packet_time *time);
