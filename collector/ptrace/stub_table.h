/* stub_table.h: how a block of injected code describes itself to the guardian.
 *
 * A block is a header, a runtime, stubs, and a table of points. Stubs are moved instructions of the
 * program, and calls of the runtime's hooks. With the table the guardian takes a thread from any
 * place in a block back to the program's own code. Offsets count from the block's start. Assembly
 * includes this file too. */
#pragma once

#define TW_STUB_MAGIC 0x3162757473777489 // "\x89twstub1"

// A stub skips the red zone and pushes one word before it calls a hook. The hook's return pops
// both.
#define TW_RED_ZONE 128
// A hook saves this many words below its return address, RAX first.
#define TW_HOOK_WORDS 5
// In place of a number of words: frame pointers lead to one just below the hook's saved words.
#define TW_FRAME_BY_RBP 0xffff

#ifndef __ASSEMBLER__

#include <stdint.h>

struct tw_stub_header {
	uint64_t magic;
	uint32_t stubs; // where the runtime ends
	uint32_t points, point_count;
	uint32_t unwind_rows, unwind_row_count;
	uint32_t trap; // an INT3
	// A hook that has saved all its words can go on at these: to return without an event, and
	// to stop recording its thread as well, because RDTSC has faulted.
	uint32_t skip_event, tsc_fault;
};

// From `offset` up to the next row, this many words lie below a hook's return address.
struct tw_unwind_row {
	uint16_t offset, words;
};

#define TW_STUB_OFFSET_BITS 27

// One for each instruction of the stubs. Both `offset` and `origin` rise through the table.
struct tw_stub_point {
	int32_t origin; // the program's instruction that is next to take effect
	uint32_t offset : TW_STUB_OFFSET_BITS;
	// How far RSP is below the program's: by a return address, if `origin` is a call under way,
	// and by the red zone and one word on the way into a hook.
	uint32_t words : 2, below_red_zone : 1;
	uint32_t resumable : 1; // going on at `origin` is the same as going on here
	uint32_t hidden : 1;    // `origin` cannot be run in place, and this is its copy
};

#endif
