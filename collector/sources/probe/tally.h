/* tally.h: finds which functions record the most events, and how long their calls take, from
 * samples of the threads' ring buffers. */
#pragma once

#include "base/vec.h"
#include "collector/sources/probe/runtime/shared.h"

struct tw_function_tally {
	double events; // scaled up to all that the samples stand for
	uint32_t sampled;
	uint32_t calls;   // that a sample holds whole
	uint64_t log_sum; // of the binary logarithms of their durations in ticks
};

// By function number. Its length bounds the numbers that are counted.
typedef TW_VEC(struct tw_function_tally) tw_tally;

// Events in a ring that its thread may be overwriting, which only blurs the sample.
struct tw_ring_sample {
	struct tw_slot *slot;
	uint64_t ring_mask;
	uint64_t from, until; // positions
	double weight;        // how many events each stands for
};

// Gives the sum that it has added to `events`. `event_ticks` is the cost of one probe, which is
// left out of durations. An event that the latency trigger checks counts as `watched_weight`
// events.
double tw_tally_add(tw_tally *tally, const struct tw_ring_sample *sample, double event_ticks,
		    double watched_weight);
// The geometric mean, in ticks, which a call that was preempted hardly moves. 0 if none is known.
double tw_tally_duration(const struct tw_function_tally *function);
