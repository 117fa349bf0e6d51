/* estimate.h: interpolates, by instruction count, the times that the trace only bounds. */
#pragma once

#include "decoder/branch.h"
#include "decoder/pt/time/times.h"

// Estimates the inexact packets. `counts` has the instructions run up to each packet's first item,
// by item.
void tw_estimate_packets(struct tw_packet_times *times, const uint32_t *counts);

// Times a segment's branches, which are as an engine left them (see queue.h), and adds user time,
// cycles, stamps and gaps to the totals. `instructions` had run before the first branch.
void tw_estimate_branches(const struct tw_packet_times *times, const uint32_t *counts,
			  uint32_t instructions, struct tw_branch *branches, size_t count,
			  struct tw_totals *totals);
