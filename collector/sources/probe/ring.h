/* ring.h: copies events out of a ring buffer that its thread may still be writing. */
#pragma once

#include "collector/sources/probe/prober.h"

// They are in `prober->copied`, until the next read.
struct tw_ring_events {
	struct tw_probe_event *items;
	size_t count;
	uint64_t overwritten;        // how many before them
	uint64_t overwritten_pauses; // in ticks
	struct tw_probe_batch batch;
};

// The position after the last complete event.
uint64_t tw_ring_head(struct tw_slot *slot, uint64_t size);
// Reads from the cursor up to a position. Unless `whole`, it may stop early, at an event that is
// still being written. False if memory runs out.
bool tw_prober_read_ring(struct tw_prober *prober, struct tw_slot *slot,
			 struct tw_ring_cursor *cursor, uint64_t until, bool whole,
			 struct tw_ring_events *out);
// Makes the events that were overwritten show as a gap, and keeps the sum of their pauses.
void tw_ring_mark_loss(struct tw_ring_events *events);
// Lets the thread overwrite the events before a position.
void tw_ring_release(struct tw_slot *slot, uint64_t position);

// Says why a thread's context switches cannot be had. `error` is from tw_switches_open.
void tw_prober_note_no_switches(struct tw_prober *prober, int error);
// Copies the thread's context switches between two TSC readings.
void tw_prober_save_switches(struct tw_prober *prober, struct tw_task *task,
			     struct tw_capture *capture, uint64_t since, uint64_t until);
// Writes the thread's new events to the capture. `whole` is false if more will follow in it.
bool tw_prober_save_ring(struct tw_prober *prober, struct tw_task *task, struct tw_capture *capture,
			 bool whole, struct tw_error *err);
