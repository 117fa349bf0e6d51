/* history.h: one thread's PT trace and context switches since it was last saved.
 *
 * The trace is in its current ring, and in copies of rings that were replaced by smaller ones.
 * Context switches older than the oldest trace are dropped. */
#pragma once

#include "base/buffer.h"
#include "collector/ptrace/maps.h"
#include "collector/session/capture.h"
#include "collector/sources/pt/detect.h"

// The contents of a ring that was closed.
struct tw_pt_ring_copy {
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
	bool switches;     // some were lost
	bool partial;      // PT was off while the CPU ran a virtual machine
	bool memory;
};

struct tw_pt_history {
	struct tw_task *task;
	const struct tw_pt_support *support;
	struct tw_pt_losses *losses;
	tw_mmap_reports *mapped; // gets the mappings that the thread makes

	struct tw_event ring;
	bool lost_before;       // trace is missing before the ring's next unread byte
	uint64_t truncated_at;  // where a streaming ring first lost trace; UINT64_MAX: nowhere
	uint64_t first_tsc;     // of the oldest trace, if older trace was overwritten; else 0
	uint64_t wrapped_bytes; // the size of the ring that overwrote it
	TW_VEC(struct tw_pt_ring_copy) copies;
	TW_VEC(struct tw_pt_switch) switches;
};

// Stops and closes the ring, and keeps what it held.
void tw_pt_history_close_ring(struct tw_pt_history *history);
// Closes the ring and drops everything.
void tw_pt_history_free(struct tw_pt_history *history);

// Reads the sideband records, so that their ring does not overflow.
void tw_pt_history_drain(struct tw_pt_history *history);
// Copies out what a streaming ring has so far. If it has lost trace, it is closed.
void tw_pt_history_stream(struct tw_pt_history *history, struct tw_capture *capture);
// Copies out everything. The ring is stopped, and closed if it was written to.
void tw_pt_history_save(struct tw_pt_history *history, struct tw_capture *capture);
