/* buckets.h: the buckets of a log-linear histogram: 64 of width 1, then 64 for each power of two.
 *
 * So a value is never further than a 128th of itself from the middle of its bucket. */
#pragma once

#include <stdint.h>

#define TW_BUCKET_BITS 6

static inline uint32_t tw_bucket_of(uint64_t value)
{
	unsigned shift = 63 - TW_BUCKET_BITS - __builtin_clzll(value | 1 << TW_BUCKET_BITS);
	return (shift << TW_BUCKET_BITS) + (value >> shift);
}

static inline uint64_t tw_bucket_start(uint32_t bucket)
{
	unsigned shift = bucket >> TW_BUCKET_BITS ? (bucket >> TW_BUCKET_BITS) - 1 : 0;
	return (uint64_t)(bucket - (shift << TW_BUCKET_BITS)) << shift;
}
