/* ring.h: one thread's PT event, and the bytes that it has written.
 *
 * Invariant: once a ring has been read, or its thread has run on without it, it is replaced. Only
 * an event's first start writes a PSB, so a ring that went on could not be decoded until the next
 * PSB, which a short stretch may not hold. A fresh ring is also zeroed, which tells whether it
 * wrapped: the kernel does not count that. */
#pragma once

#include "collector/perf/event.h"
#include "collector/sources/pt/pmu.h"

#define TW_PT_SMALLEST_RING ((uint64_t)16 << 10)

// What all rings of a recording have in common.
struct tw_pt_plan {
	struct tw_pt_pmu pmu;
	enum tw_timing timing;
	bool streaming;
};

// The locked memory that a ring takes, with its sideband.
uint64_t tw_pt_ring_cost(uint64_t bytes);

// Why a ring could not be had.
struct tw_pt_refusal {
	int number;  // errno
	bool memory; // a smaller one may do
};

// The ring is stopped at first. Tid 0 is the caller.
bool tw_pt_ring_open(const struct tw_pt_plan *plan, int32_t tid, uint64_t bytes,
		     struct tw_event *out, struct tw_pt_refusal *refusal);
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

// What a stopped, overwriting ring holds, from its oldest PSB on.
struct tw_pt_bytes tw_pt_ring_history(const struct tw_event *ring);

// How far a streaming ring has been written; it lags until the ring is stopped.
uint64_t tw_pt_ring_head(const struct tw_event *ring);
// What a streaming ring holds up to a position, and giving that room back.
struct tw_pt_bytes tw_pt_ring_unread(const struct tw_event *ring, uint64_t head);
void tw_pt_ring_consume(struct tw_event *ring, uint64_t head);
