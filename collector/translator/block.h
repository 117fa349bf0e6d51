/* block.h: translates one block: a path through the code, along conditional branches that fall
 * through and into a few direct jumps and calls.
 *
 * The copy changes neither the flags nor memory below the stack pointer, and pushes the program's
 * own return addresses. For each of its instructions, a recovery point says how to get back to a
 * state that the original code could be in. */
#pragma once

#include "collector/translator/runtime.h"

#include <stdbool.h>
#include <stddef.h>

#define TW_BLOCK_MAX_SOURCE ((size_t)TW_RECORD_MAX_INSTRUCTIONS * 15)
#define TW_BLOCK_MAX_VOLATILE_SOURCE 96
#define TW_BLOCK_MAX_PIECES 3 // of contiguous code
#define TW_BLOCK_MAX_BYTES 4096
#define TW_OPCODE_INT3 0xcc

// A critical section of rseq(2): the kernel sends a thread that is preempted in it to `abort`.
struct tw_rseq_section {
	uint64_t start, end, abort;
	uint32_t signature;
};

struct tw_block_source {
	uint64_t ip;
	// Gives up to TW_BLOCK_MAX_SOURCE bytes for a piece; fewer end the block sooner.
	size_t (*read)(const void *context, uint64_t ip, unsigned piece, uint8_t *code);
	const void *context;
	uint32_t label;
	uint64_t cache_address; // in the program
	uint32_t offset;        // of the block in the cache
	bool in_lookup;         // indirect branches can reach it
	bool is_volatile;       // the code may change at any time, so the block checks it
	int breakpoint;         // an index into `armed`, or -1
	const struct tw_rseq_section *section; // that starts at `ip`, or null
};

enum tw_recovery_kind {
	TW_RECOVER_PLAIN,
	TW_RECOVER_UNCOMMITTED, // the record is in the log, but the cursor has not moved past it
	TW_RECOVER_LOOKUP,      // likewise, but without its label; the thread is at `target`
	TW_RECOVER_LOADED_SP,   // it may be about to leave the frame that is watched
	TW_RECOVER_CHANGED,     // volatile code is no longer what was translated
	TW_RECOVER_ABORTED,     // by the kernel; `tw_thread_control.spilled` has the mask
};

// Holds from `at` up to the next point.
struct tw_recovery_point {
	uint64_t ip;
	tw_log_record unlogged; // what has run since the last record, without a label
	uint16_t at;
	uint16_t spilled; // a mask of registers
	enum tw_recovery_kind kind;
};

// A direct branch out of the block. It ends in an INT3 and four spare bytes, to become a jump.
struct tw_block_exit {
	uint64_t target;
	uint16_t record_at, jump_at;
};

// An address that could be that of a `struct rseq_cs`, and the instruction that has it.
struct tw_block_constant {
	uint64_t value, ip;
};

struct tw_block_piece {
	int32_t start; // from the block's address
	uint16_t len;
};

// Offsets count from the start of `bytes`.
struct tw_translated_block {
	uint8_t bytes[TW_BLOCK_MAX_BYTES];
	uint16_t len;
	struct tw_block_piece pieces[TW_BLOCK_MAX_PIECES]; // of its source
	uint16_t mismatch_at;  // if `in_lookup`: the displacement of the jump to the next candidate
	uint16_t linked_entry; // for the exits of blocks
	uint16_t native_entry; // for a thread that has all its own registers
	struct tw_block_exit exits[TW_RECORD_MAX_CONDITIONALS + 1];
	struct tw_recovery_point points[10 * TW_RECORD_MAX_INSTRUCTIONS];
	struct tw_block_constant constants[TW_RECORD_MAX_INSTRUCTIONS];
	uint64_t return_addresses[TW_BLOCK_MAX_PIECES];
	size_t exit_count, point_count, constant_count, call_count;
	// If it ends in an indirect branch or a return: its address, and what it adds to RSP.
	uint64_t branch_ip;
	int32_t stack_change;
};

// False if the first instruction must be single-stepped. The same source gives the same block, and
// so does one that is cut to its `pieces`.
bool tw_block_translate(const struct tw_block_source *source, struct tw_translated_block *out);
