/* clock.h: gives each packet of a segment a time, with bounds, and each branch one from those.
 *
 * Both engines use it, and it sees only the scan and the constants of the recording. */
#pragma once

#include "decoder/pt/flow.h"
#include "decoder/pt/packets/scan.h"

struct tw_clock {
	struct tw_time_conv conv;
	uint64_t origin;    // the perf time of tw_time 0
	double tick;        // a TSC tick, as a tw_time
	double bus_cycle;   // a core cycle at a ratio of 1
	double drift;       // how far a cycle may be from what its ratio says, as a fraction
	double mtc_period;  // as a tw_time
	double rounding;    // of a mark's time
	uint64_t threshold; // the most cycles that pass without a CYC where one is due
};

struct tw_clock tw_clock_for(const struct tw_setup *setup, uint64_t origin);
tw_time tw_clock_time(const struct tw_clock *clock, uint64_t tsc);

// When a packet's first item happened.
struct tw_packet_time {
	tw_time time, min, max;
	uint32_t instructions; // run by then, in its segment
	bool exact;            // the packet has a time of its own
};

// Sets the bounds of every packet, and the time of the exact ones. `reference` is a TSC from after
// the segment.
void tw_clock_bound(const struct tw_clock *clock, struct tw_scan *scan, tw_time earliest,
		    uint64_t reference, struct tw_packet_time *times);

// Raises the times from `first` up to `end` that are before their predecessors, and then as many of
// the rest as need it, which are in order among themselves.
void tw_keep_times_in_order(struct tw_packet_time *times, size_t first, size_t end, size_t count);

// Places the other packets between their bounds. `counts` has the instructions run by each item.
// `times` has room for one more than there are packets.
void tw_clock_estimate(const struct tw_scan *scan, const uint32_t *counts,
		       struct tw_packet_time *times);

// An engine leaves in a branch what tw_clock_place needs to time it: the last packet that was
// begun, and the instructions that had run in the segment.
static inline struct tw_branch tw_untimed_branch(uint32_t packet, uint32_t instructions)
{
	return (struct tw_branch){ .time = packet, .instructions = instructions };
}

// Times the branches of a segment, and adds to the totals about time. `instructions` had run before
// the first branch.
void tw_clock_place(const struct tw_scan *scan, const struct tw_packet_time *times,
		    uint32_t instructions, struct tw_branch *branches, size_t count,
		    struct tw_totals *totals);

// The core's frequency, or 0.
double tw_clock_cycles_per_ns(const struct tw_clock *clock, const struct tw_scan *scan);
