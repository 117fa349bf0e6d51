/* unit.h: what every cmocka test includes. */
#pragma once

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

// For a call that takes `&err`. The abort is never reached; it tells static analysis so.
#define assert_ok(call) \
	do { \
		struct tw_error err = { 0 }; \
		if (!(call)) { \
			fail_msg("%s: %s", #call, err.cause); \
			abort(); \
		} \
	} while (0)

#define TEST(name) static void name(void **state __attribute__((unused)))

// A seeded generator (SplitMix64), so that property tests repeat exactly.
static inline uint64_t tw_test_random(uint64_t *seed)
{
	uint64_t value = *seed += 0x9e3779b97f4a7c15ULL;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
	value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
	return value ^ value >> 31;
}
