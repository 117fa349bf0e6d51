/* estimate.h: interpolates, by instruction count, the times that the trace only bounds. */
#pragma once

#include "decoder/branch.h"
#include "decoder/pt/time/clock.h"

// Estimates the inexact packets. `counts` has the instructions run up to each item. `times` needs
// room for one more than there are packets.
void tw_estimate_packets(const struct tw_scan *scan, const uint32_t *counts,
			 struct tw_packet_time *times);

// Times a segment's branches, which are as an engine left them (see queue.h), and adds user time,
// cycles, stamps and gaps to the totals. `instructions` had run before the first branch.
void tw_estimate_branches(const struct tw_scan *scan, const struct tw_packet_time *times,
			  uint32_t instructions, struct tw_branch *branches, size_t count,
			  struct tw_totals *totals);
