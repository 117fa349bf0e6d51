/* cause_samples.h: sums up the samples of one event that fell in a cause: how many, and where. */
#pragma once

#include "analysis/profile/symbolizer.h"
#include "decoder/events/track_events.h"

struct tw_cause_samples {
	uint64_t count; // samples times the event's period
	double typical; // the same in a typical call
	// The line with the most of them, or without debug info the instruction.
	struct tw_addr_location code; // the function is null if it is unknown
	uint64_t in_code;

	// Of page faults only.
	tw_time handler_time; // less any time off the CPU
	const char *memory;   // the mapping with the most of them, as in tw_faulted_area, or null
	uint64_t in_memory, lowest, highest; // its faults, and the range of their addresses
};

// The time that a fault's handler was on the CPU.
tw_time tw_fault_time(const struct tw_track_events *events, const struct tw_placed_sample *fault);

// Sets all but `typical`, from samples of one event on one thread. False when memory runs out.
bool tw_cause_samples_sum(const struct tw_thread *thread, const struct tw_track_events *events,
			  const tw_placed_samples *samples, uint64_t period,
			  struct tw_cause_samples *out);
