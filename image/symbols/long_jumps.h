/* long_jumps.h: finds the jumps with 32-bit displacements in a symbol's code, without decoding it.
 *
 * Bytes that only look like such a jump are found too, but are unlikely to hit a small target. All
 * the code of a large program may be searched, so it is taken 64 bytes at a time. Private to
 * image/symbols. */
#pragma once

#include "image/symbols/table.h"

#include <emmintrin.h>

struct tw_long_jumps {
	const uint8_t *code;
	uint64_t address;
	size_t end;     // an opcode's last byte lies before this offset
	size_t next;    // the offset of the block after the current one
	uint64_t found; // a bit for each opcode that is left in the current block
};

struct tw_long_jump {
	uint64_t target;
	bool conditional;
};

enum { TW_JUMP_BLOCK = 64, TW_JUMP_REL32 = 0xe9, TW_JUMP_BYTES = 5 };

static inline struct tw_long_jumps tw_long_jumps_in(const struct tw_image *image,
						    const struct tw_symbol *symbol)
{
	struct tw_cursor code = tw_symbol_code(image, symbol);
	size_t end = code.len < TW_JUMP_BYTES ? 0 : code.len - TW_JUMP_BYTES + 1;
	return (struct tw_long_jumps){ code.data, symbol->address, end, 0, 0 };
}

// A bit for each byte of a block whose bits under `mask` equal `value`.
static inline uint64_t tw_match_block(const uint8_t *block, uint8_t mask, uint8_t value)
{
	uint64_t bits = 0;
#pragma GCC unroll 4
	for (size_t at = 0; at < TW_JUMP_BLOCK; at += sizeof(__m128i)) {
		__m128i bytes =
			_mm_loadu_si128((const __m128i *)(block + at)) & _mm_set1_epi8((char)mask);
		bits |= (uint64_t)_mm_movemask_epi8(
				_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)value)))
			<< at;
	}
	return bits;
}

static inline bool tw_long_jumps_next(struct tw_long_jumps *jumps, struct tw_long_jump *out)
{
	for (; !jumps->found; jumps->next += TW_JUMP_BLOCK) {
		if (jumps->next >= jumps->end)
			return false;
		const uint8_t *block = jumps->code + jumps->next;
		uint64_t escaped = jumps->next && block[-1] == 0x0f;
		uint8_t last[TW_JUMP_BLOCK];
		if (jumps->end - jumps->next < TW_JUMP_BLOCK)
			block = memcpy(memset(last, 0, sizeof(last)), block,
				       jumps->end - jumps->next);
		escaped |= tw_match_block(block, 0xff, 0x0f) << 1;
		jumps->found = tw_match_block(block, 0xff, TW_JUMP_REL32) |
			       (escaped & tw_match_block(block, 0xf0, 0x80));
	}
	size_t at = jumps->next - TW_JUMP_BLOCK + __builtin_ctzll(jumps->found);
	jumps->found &= jumps->found - 1;
	int32_t distance;
	memcpy(&distance, jumps->code + at + 1, sizeof(distance));
	*out = (struct tw_long_jump){ jumps->address + at + TW_JUMP_BYTES + (uint64_t)distance,
				      jumps->code[at] != TW_JUMP_REL32 };
	return true;
}
