/* ring.h: one thread's Intel PT event, and the bytes in its AUX ring buffer.
 *
 * Invariant: a ring that has been read, or whose thread has run on while it was stopped, is
 * replaced, not restarted. Only an event's first start writes a PSB, so a restarted ring could not
 * be decoded until the next periodic PSB, which may not come in time. A new ring is also zeroed,
 * which shows whether it has wrapped: the kernel does not report that. */
#pragma once

#include "collector/perf/event.h"
#include "collector/sources/pt/pmu.h"

#define TW_PT_SMALLEST_RING ((uint64_t)16 << 10)

// What all rings of a recording have in common.
struct tw_pt_ring_config {
	struct tw_pt_pmu pmu;
	enum tw_timing timing;
	bool streaming;
	bool kernel; // ring 0 is traced too
};

// The locked memory that a ring takes, with its sideband.
uint64_t tw_pt_ring_cost(uint64_t bytes);

// Why a ring could not be opened.
struct tw_pt_open_error {
	int error;   // errno
	bool memory; // for lack of (locked) memory, so a smaller one may work
};

// The ring starts disabled. Tid 0 is the caller. Starting or stopping a closed ring does nothing.
bool tw_pt_ring_open(const struct tw_pt_ring_config *config, int32_t tid, uint64_t bytes,
		     struct tw_event *out, struct tw_pt_open_error *failure);
void tw_pt_ring_start(const struct tw_event *ring);
// Flushes the hardware, and makes the kernel publish how far it has written.
void tw_pt_ring_stop(const struct tw_event *ring);

// Bytes in a ring, oldest first.
struct tw_pt_bytes {
	struct {
		const uint8_t *data;
		size_t len;
	} parts[2];
	bool wrapped;       // older bytes were overwritten
	uint64_t first_tsc; // where it wrapped, the TSC of its oldest PSB; else 0
};

// `len` bytes from a position, which may lie beyond the ring's size.
struct tw_pt_bytes tw_pt_ring_bytes(const struct tw_event *ring, uint64_t position, size_t len);
// Whether the CPU has not yet written the bytes from an offset on, or the last bytes of the ring.
bool tw_pt_ring_is_unwritten(const struct tw_event *ring, size_t offset);
// What a stopped, overwriting ring holds, from its oldest PSB on.
struct tw_pt_bytes tw_pt_ring_history(const struct tw_event *ring);

// How far a streaming ring has been written; it lags until the ring is stopped.
uint64_t tw_pt_ring_head(const struct tw_event *ring);
// The unread bytes of a streaming ring up to `head`, and marking them as read (aux_tail).
struct tw_pt_bytes tw_pt_ring_unread(const struct tw_event *ring, uint64_t head);
void tw_pt_ring_consume(struct tw_event *ring, uint64_t head);
