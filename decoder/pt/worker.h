/* worker.h: decodes one chunk after another, on one thread, reusing its memory. */
#pragma once

#include "decoder/pt/engines/fast.h"
#include "decoder/pt/engines/libipt.h"
#include "decoder/pt/packets/chunk.h"

// What all workers of a walk share.
struct tw_job {
	const struct tw_recording *recording;
	const struct tw_clock *clock;
	struct tw_blocks *blocks; // null: use only libipt
	enum tw_detail detail;
};

// Zero it before the first use.
struct tw_worker {
	struct tw_segment_reader reader;
	struct tw_scan scan;
	struct tw_packet_times times;
	TW_VEC(uint32_t) counts;
	struct tw_fast *fast;
	struct tw_encoder encoder;
};

void tw_worker_free(struct tw_worker *worker);
// Call this before destroying the job's blocks, since the next ones may get the same address.
void tw_worker_forget_blocks(struct tw_worker *worker);

// Replaces the contents of `buffer` with the chunk's timed branches.
void tw_worker_decode(struct tw_worker *worker, const struct tw_job *job,
		      const struct tw_track *track, const struct tw_chunk *chunk,
		      struct tw_branch_buffer *buffer);
