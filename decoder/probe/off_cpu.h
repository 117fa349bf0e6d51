/* off_cpu.h: the stretches in which a thread did not run. */
#pragma once

#include "decoder/functions.h"

struct tw_off_cpu {
	tw_time start, end;
	uint32_t function; // TW_FUNCTION_OFF_CPU or TW_FUNCTION_HELD
};

typedef TW_VEC(struct tw_off_cpu) tw_off_cpu_list;

// A perf time on the scale whose 0 is `origin`, kept within its range.
tw_time tw_time_since(uint64_t origin, uint64_t perf_time);

// They come in order and do not overlap. One whose end is not known lasts until the next. False
// when memory runs out.
bool tw_off_cpu_find(const struct tw_thread *thread, uint64_t origin, tw_off_cpu_list *out);
// The index of the first that ends after a time.
size_t tw_off_cpu_after(const tw_off_cpu_list *off_cpu, tw_time time);
