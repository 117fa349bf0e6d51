/* off_cpu.h: the intervals in which a thread did not run: switched out, or stopped by tickwise. */
#pragma once

#include "decoder/functions.h"

struct tw_off_cpu {
	tw_time start, end;
	uint32_t function; // TW_FUNCTION_OFF_CPU or TW_FUNCTION_HELD
};

typedef TW_VEC(struct tw_off_cpu) tw_off_cpu_list;

// The intervals are sorted and disjoint. A switch-out whose switch-in was lost lasts until the next
// record. False when memory runs out.
bool tw_off_cpu_find(const struct tw_thread *thread, uint64_t origin, tw_off_cpu_list *out);
// The index of the first interval that ends after a time.
size_t tw_off_cpu_after(const tw_off_cpu_list *off_cpu, tw_time time);
