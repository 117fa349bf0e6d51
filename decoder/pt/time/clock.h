/* clock.h: gives each packet of a segment lower and upper bounds on its time.
 *
 * It sees only the scan and the recording's constants, so both engines get the same times. */
#pragma once

#include "decoder/pt/time/times.h"

struct tw_clock {
	struct tw_time_conv conv;
	uint64_t origin;    // the perf time of tw_time 0
	double tick;        // a TSC tick, as a tw_time
	double bus_cycle;   // a core cycle at a core:bus ratio of 1
	double drift;       // the relative error of a cycle's length as CBR gives it
	double mtc_period;  // as a tw_time
	double rounding;    // the rounding error of an anchor's time
	uint64_t threshold; // the most cycles before a CYC-eligible packet that has no CYC
};

struct tw_clock tw_clock_for(const struct tw_setup *setup, uint64_t origin);
tw_time tw_clock_time(const struct tw_clock *clock, uint64_t tsc);

// Sets the bounds of every packet, and the time of the exact ones. `reference` is a TSC from after
// the segment. False when memory runs out.
bool tw_clock_bound(const struct tw_clock *clock, struct tw_scan *scan, tw_time earliest,
		    uint64_t reference, struct tw_packet_times *times);

// The core's frequency at the end of the scan; 0: unknown.
double tw_clock_cycles_per_ns(const struct tw_clock *clock, const struct tw_scan *scan);
