/* long_jumps.h: finds the jumps with 32-bit displacements in a symbol's code, without decoding it.
 *
 * Bytes that only look like such a jump are found too, but are unlikely to hit a small target. All
 * the code of a large program may be searched, so it is taken 64 bytes at a time. Private to
 * image/symbols. */
#pragma once

#include "image/symbols/byte_match.h"
#include "image/symbols/table.h"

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

enum { TW_JUMP_REL32 = 0xe9, TW_JUMP_BYTES = 5 };

static inline struct tw_long_jumps tw_long_jumps_in(const struct tw_image *image,
						    const struct tw_symbol *symbol)
{
	struct tw_cursor code = tw_symbol_code(image, symbol);
	size_t end = code.len < TW_JUMP_BYTES ? 0 : code.len - TW_JUMP_BYTES + 1;
	return (struct tw_long_jumps){ code.data, symbol->address, end, 0, 0 };
}

static inline bool tw_long_jumps_next(struct tw_long_jumps *jumps, struct tw_long_jump *out)
{
	for (; !jumps->found; jumps->next += TW_MATCH_BLOCK) {
		if (jumps->next >= jumps->end)
			return false;
		const uint8_t *block = jumps->code + jumps->next;
		uint64_t escaped = jumps->next && block[-1] == 0x0f;
		uint8_t last[TW_MATCH_BLOCK];
		block = tw_whole_block(block, jumps->end - jumps->next, last);
		escaped |= tw_match_block(block, 0xff, 0x0f) << 1;
		jumps->found = tw_match_block(block, 0xff, TW_JUMP_REL32) |
			       (escaped & tw_match_block(block, 0xf0, 0x80));
	}
	size_t at = jumps->next - TW_MATCH_BLOCK + __builtin_ctzll(jumps->found);
	jumps->found &= jumps->found - 1;
	int32_t distance;
	memcpy(&distance, jumps->code + at + 1, sizeof(distance));
	*out = (struct tw_long_jump){ jumps->address + at + TW_JUMP_BYTES + (uint64_t)distance,
				      jumps->code[at] != TW_JUMP_REL32 };
	return true;
}
