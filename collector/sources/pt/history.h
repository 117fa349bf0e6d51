/* history.h: what one thread has done since it was last saved.
 *
 * That is its live ring, what was copied out of the rings that it had before, and its context
 * switches, of which those older than the oldest trace are dropped. */
#pragma once

#include "base/buffer.h"
#include "collector/session/capture.h"
#include "collector/sources/pt/ring.h"

struct tw_pt_piece {
	struct tw_buffer bytes;
	uint64_t tsc;
	bool lost_before;
};

struct tw_pt_switch {
	uint64_t time;
	bool out, preempted;
};

// What went wrong over the whole recording.
struct tw_pt_losses {
	uint64_t overruns; // of a streaming ring
	bool switches;     // of a ring of records
	bool partial;      // PT was off while the CPU ran a virtual machine
	bool memory;
};

struct tw_pt_history {
	struct tw_task *task;
	const struct tw_time_conv *conv;
	bool kernel_clock; // else switches cannot be matched to the trace, and are not kept
	struct tw_pt_losses *losses;
	bool streaming;

	struct tw_event ring;
	bool lost_before;       // trace is missing before the ring's next unread byte
	uint64_t cut_at;        // where a streaming ring first lost trace; UINT64_MAX: nowhere
	uint64_t first_tsc;     // of the oldest trace, if older trace was overwritten; else 0
	uint64_t wrapped_bytes; // the size of the ring that overwrote it
	TW_VEC(struct tw_pt_piece) pieces;
	TW_VEC(struct tw_pt_switch) switches;
};

// Takes over a fresh ring. There must be none.
void tw_pt_history_adopt(struct tw_pt_history *history, struct tw_event ring);
// Stops and closes the ring, and keeps what it held.
void tw_pt_history_retire(struct tw_pt_history *history);
// Closes the ring and drops everything.
void tw_pt_history_clear(struct tw_pt_history *history);

// Keeps the ring's records from overflowing.
void tw_pt_history_drain(struct tw_pt_history *history);
// Hands over what a streaming ring has so far. If it has lost trace, it is closed.
void tw_pt_history_stream(struct tw_pt_history *history, struct tw_capture *capture);
// Hands over everything. The ring is stopped, and closed if it was written to.
void tw_pt_history_save(struct tw_pt_history *history, struct tw_capture *capture);
