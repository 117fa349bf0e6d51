/* blocks.h: the graph of basic blocks that the fast engine walks.
 *
 * A mapping's blocks are decoded once, as the flow first reaches them, and are shared by all views
 * that hold the mapping, and so by snapshots, threads and workers. A block never moves. It is
 * complete before its kind says so, which lets workers walk without a lock. */
#pragma once

#include "image/address_space/space.h"

#include <stdbool.h>

// How a block ends.
enum tw_block_kind {
	TW_BLOCK_CONDITIONAL,
	TW_BLOCK_CONDITIONAL_OUT, // one of its ways leads out of the symbol
	TW_BLOCK_RETURN,
	TW_BLOCK_CALL,
	TW_BLOCK_JUMP,
	TW_BLOCK_INDIRECT_CALL,
	TW_BLOCK_INDIRECT_JUMP,
	TW_BLOCK_PLAIN, // in no branch: it got too long, or code ends
	TW_BLOCK_SYSCALL,
	// These have only a start.
	TW_BLOCK_UNDECODED,
	TW_BLOCK_ELSEWHERE, // in another mapping, so the view decides which block it is
	TW_BLOCK_RARE,      // an instruction that is left to libipt
};

struct tw_block {
	struct tw_block *next[2]; // after its last instruction, and at that one's target
	uint64_t start;
	uint8_t kind;   // enum tw_block_kind
	uint8_t count;  // of instructions
	uint8_t last;   // the offset of the last one
	uint8_t len;    // of the last one
	bool leaves[2]; // whether each way leads out of the symbol, if the graph was asked
};

static inline unsigned tw_block_kind(const struct tw_block *block)
{
	return __atomic_load_n(&block->kind, __ATOMIC_ACQUIRE);
}

struct tw_blocks;

// Null when memory runs out. Only with `symbols` are they read, to set `leaves`.
struct tw_blocks *tw_blocks_create(bool symbols);
void tw_blocks_destroy(struct tw_blocks **blocks);

// The code at an address, up to the end of its mapping; null if there is none.
const uint8_t *tw_code_at(const struct tw_view *view, uint64_t address, size_t *len);

// The block at an address that has code, decoded. Null when memory runs out.
struct tw_block *tw_blocks_find(struct tw_blocks *blocks, const struct tw_view *view, unsigned bits,
				uint64_t address);
