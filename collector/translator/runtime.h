/* runtime.h: the memory that translated code works with, in the traced program.
 *
 * While a thread runs translated code, its GS base points at a `tw_thread_control`. Just below that
 * lies its branch log, which gets one record each time that the thread leaves a block. */
#pragma once

#include <stdint.h>

#define TW_MAX_WATCHED_ADDRESSES 2048

// General registers, by their numbers in an instruction.
enum tw_register { TW_RAX, TW_RCX, TW_REGISTERS = 16 };

struct tw_thread_control {
	uint64_t overrun; // the store of the last record is wider than what is left of it
	int64_t cursor;   // the offset of the next record. It counts up to 0, when the log is full
	uint64_t target;  // of the indirect branch under way
	int64_t jumped;   // the cursor at the last indirect jump or call, to tell it from a return
	uint64_t negated_frame;        // a thread that loads RSP with `frame` or more traps
	uint64_t rseq_cs;              // the address of that field of the thread's `struct rseq`
	uint64_t spills[TW_REGISTERS]; // the program's values of the registers that are borrowed
	uint32_t spilled;              // a mask of those, kept only inside a restartable sequence
	uint8_t armed[TW_MAX_WATCHED_ADDRESSES]; // the cache's breakpoints that stop this thread
};

// A record says how many instructions of a block ran, how many of them were conditional branches
// that fell through, how the block was left, and the label (see cache.h) of where that led.
typedef uint32_t tw_log_record;

enum {
	TW_RECORD_MAX_INSTRUCTIONS = 31, // also the mask of that field
	TW_RECORD_UNTAKEN_SHIFT = 5,
	TW_RECORD_UNTAKEN_MASK = 7,
	TW_RECORD_TAKEN_SHIFT = 8,    // left by a conditional branch
	TW_RECORD_INDIRECT_SHIFT = 9, // left by an indirect branch or a return
	TW_RECORD_LABEL_SHIFT = 10,
	TW_MAX_LABELS = 1 << (32 - TW_RECORD_LABEL_SHIFT),
	TW_RECORD_MAX_CONDITIONALS = 6, // as in one short TNT packet
};

// The code cache begins with a trap for the targets that are not in its lookup table. The table
// follows: for each value of an address's low 16 bits, the offset of a block to try.
enum {
	TW_LOOKUP_TABLE_AT = 64,
	TW_LOOKUP_ENTRIES = 1 << 16,
	TW_FIRST_BLOCK_AT = TW_LOOKUP_TABLE_AT + TW_LOOKUP_ENTRIES * sizeof(uint32_t),
};
