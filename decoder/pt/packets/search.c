#include "decoder/pt/packets/search.h"

#include "decoder/pt/packets/scan.h"

#include <immintrin.h>

enum { PSB_FIRST = 0x02, PSB_SECOND = 0x82, STRIDE = 32 };
enum { PAIRS_EVEN = (int)0x82028202, PAIRS_ODD = 0x02820282 };

// Each of these skips whole strides that cannot hold what is sought. A stride that begins inside a
// PSB or ends inside one holds four of its bytes in one 32-bit lane, or its neighbour does.

__attribute__((target("avx2"))) static size_t skip_to_pairs_avx2(const uint8_t *bytes, size_t at,
								 size_t len)
{
	for (; at < len; at += STRIDE) {
		__m256i lanes = _mm256_loadu_si256((const __m256i *)(bytes + at));
		if (_mm256_movemask_epi8(_mm256_cmpeq_epi32(lanes, _mm256_set1_epi32(PAIRS_EVEN)) |
					 _mm256_cmpeq_epi32(lanes, _mm256_set1_epi32(PAIRS_ODD))))
			break;
	}
	return at;
}

static size_t skip_to_pairs_sse2(const uint8_t *bytes, size_t at, size_t len)
{
	for (; at < len; at += sizeof(__m128i)) {
		__m128i lanes = _mm_loadu_si128((const __m128i *)(bytes + at));
		if (_mm_movemask_epi8(_mm_cmpeq_epi32(lanes, _mm_set1_epi32(PAIRS_EVEN)) |
				      _mm_cmpeq_epi32(lanes, _mm_set1_epi32(PAIRS_ODD))))
			break;
	}
	return at;
}

__attribute__((target("avx2"))) static size_t skip_zeros_avx2(const uint8_t *bytes, size_t at,
							      size_t len)
{
	for (; at < len; at += STRIDE) {
		__m256i lanes = _mm256_loadu_si256((const __m256i *)(bytes + at));
		if (!_mm256_testz_si256(lanes, lanes))
			break;
	}
	return at;
}

size_t tw_count_padding(const uint8_t *bytes, size_t len)
{
	size_t at = 0;
	while (at < len) {
		__m128i lanes = _mm_loadu_si128((const __m128i *)(bytes + at));
		unsigned others =
			_mm_movemask_epi8(_mm_cmpeq_epi8(lanes, _mm_setzero_si128())) ^ 0xffff;
		if (others)
			return TW_MIN(at + __builtin_ctz(others), len);
		at += sizeof(lanes);
		if (__builtin_cpu_supports("avx2"))
			at = skip_zeros_avx2(bytes, at, len);
	}
	return len;
}

static bool is_pair(const uint8_t *at)
{
	return at[0] == PSB_FIRST && at[1] == PSB_SECOND;
}

size_t tw_find_psb(const uint8_t *bytes, size_t len)
{
	bool wide = __builtin_cpu_supports("avx2");
	for (size_t at = 0; at < len;) {
		size_t near = wide ? skip_to_pairs_avx2(bytes, at, len)
				   : skip_to_pairs_sse2(bytes, at, len);
		at = near > at + 3 ? near - 3 : at;
		for (size_t stop = TW_MIN(near + STRIDE, len); at < stop; at++) {
			size_t end = at;
			while (end + 2 <= len && is_pair(bytes + end))
				end += 2;
			// The packet before may end like a PSB, but none after it starts like one.
			if (end - at >= TW_PSB_BYTES)
				return end - TW_PSB_BYTES;
		}
		at = TW_MAX(at, near);
	}
	return len;
}
