/* tsc.h: reads the time-stamp counter, without <x86intrin.h>, which is slow to compile. */
#pragma once

#include <stdint.h>

static inline uint64_t tw_rdtsc(void)
{
	return __builtin_ia32_rdtsc();
}
