/* blocks.h: the graph of basic blocks that the fast engine walks.
 *
 * A mapping's blocks are decoded once, when execution first reaches them, and shared by all
 * snapshots, threads and workers that have the mapping. A block never moves, and its `kind` is
 * stored last, with release order, so workers walk the graph without a lock. */
#pragma once

#include "image/address_space/space.h"

#include <stdbool.h>

// How a block ends.
enum tw_block_kind {
	TW_BLOCK_CONDITIONAL,
	TW_BLOCK_CONDITIONAL_OUT, // its target or its fall-through is in another symbol
	TW_BLOCK_RETURN,
	TW_BLOCK_CALL,
	TW_BLOCK_JUMP,
	TW_BLOCK_INDIRECT_CALL,
	TW_BLOCK_INDIRECT_JUMP,
	TW_BLOCK_PLAIN,   // no branch: it reached the maximum length, or the end of the code
	TW_BLOCK_SYSCALL, // or any far transfer in the kernel
	// In these, only `start` is valid.
	TW_BLOCK_UNDECODED,
	TW_BLOCK_EXTERNAL,    // in another mapping: look it up in the current view
	TW_BLOCK_UNSUPPORTED, // an instruction that is left to libipt
};

struct tw_block {
	struct tw_block *next[2]; // the fall-through, and the direct target
	uint64_t start;
	uint8_t kind;   // enum tw_block_kind
	uint8_t count;  // of instructions
	uint8_t last;   // the offset of the last instruction
	uint8_t len;    // of the last instruction
	bool leaves[2]; // whether each `next` is in another symbol
};

static inline unsigned tw_block_kind(const struct tw_block *block)
{
	return __atomic_load_n(&block->kind, __ATOMIC_ACQUIRE);
}

struct tw_blocks;

// `leaves` is set only with `symbols`, which loads symbol tables. Null when memory runs out.
struct tw_blocks *tw_blocks_create(bool symbols);
void tw_blocks_destroy(struct tw_blocks **blocks);

// The code at an address, up to the end of its mapping; null if there is none.
const uint8_t *tw_code_at(const struct tw_view *view, uint64_t address, size_t *len);

static inline bool tw_has_code(const struct tw_view *view, uint64_t address)
{
	return tw_code_at(view, address, &(size_t){ 0 });
}

// Whether a direct jump or conditional stays in one symbol, so that TW_DETAIL_CALLS omits it.
bool tw_stays_in_symbol(const struct tw_view *view, uint64_t from, uint64_t to);

// The block at an address that has code, decoded. Null when memory runs out.
struct tw_block *tw_blocks_find(struct tw_blocks *blocks, const struct tw_view *view, unsigned bits,
				uint64_t address);
