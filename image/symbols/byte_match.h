/* byte_match.h: finds bytes of some kind, 64 at a time. Private to image/symbols. */
#pragma once

#include <emmintrin.h>
#include <stdint.h>
#include <string.h>

enum { TW_MATCH_BLOCK = 64 };

// The block at `bytes`; if fewer bytes than that are left, a copy in `spare` that ends in zeros.
static inline const uint8_t *tw_whole_block(const void *bytes, size_t left,
					    uint8_t spare[TW_MATCH_BLOCK])
{
	return left < TW_MATCH_BLOCK ? memcpy(memset(spare, 0, TW_MATCH_BLOCK), bytes, left)
				     : bytes;
}

// A bit for each byte of a block whose bits under `mask` equal `value`.
static inline uint64_t tw_match_block(const uint8_t *block, uint8_t mask, uint8_t value)
{
	uint64_t bits = 0;
#pragma GCC unroll 4
	for (size_t at = 0; at < TW_MATCH_BLOCK; at += sizeof(__m128i)) {
		__m128i bytes =
			_mm_loadu_si128((const __m128i *)(block + at)) & _mm_set1_epi8((char)mask);
		bits |= (uint64_t)_mm_movemask_epi8(
				_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)value)))
			<< at;
	}
	return bits;
}
