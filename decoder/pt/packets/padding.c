#include "decoder/pt/packets/padding.h"

#include "base/vec.h"

#include <immintrin.h>

__attribute__((target("avx2"))) static size_t skip_zeros_avx2(const uint8_t *bytes, size_t at,
							      size_t len)
{
	for (; at < len; at += sizeof(__m256i)) {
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
