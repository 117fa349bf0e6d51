/* stubs.h: reads the tables of injected code (ptrace/stub_table.h) out of a tracee. */
#pragma once

#include "collector/ptrace/guardian/memory.h"
#include "collector/ptrace/stub_table.h"

#include <sys/user.h>

enum tw_place_kind { TW_IN_PROGRAM, TW_IN_RUNTIME, TW_IN_STUB };

struct tw_stub_place {
	enum tw_place_kind kind;
	uint64_t block; // its address
	struct tw_stub_header header;
	// In a stub: the instruction at which the program would be, and the bytes to pop for that.
	uint64_t origin, depth;
	// Where in the stub to go on from that state, or 0 if a call is under way.
	uint64_t resume;
	bool resumable; // going on at `origin` is as good
	bool entering_hook;
};

// A branch island counts as the stub that it leads to.
struct tw_stub_place tw_stubs_locate(const struct tw_memory *memory, uint64_t address);
// Where an instruction of the program can be run: in the block, if a patch has covered it.
uint64_t tw_stubs_runnable(const struct tw_memory *memory, uint64_t block, uint64_t address);

// For a thread in the runtime: how many words the innermost hook has pushed, or TW_FRAME_BY_RBP.
unsigned tw_stubs_hook_words(const struct tw_memory *memory, const struct tw_stub_place *place,
			     uint64_t ip);
// For a thread in the runtime: the address of the word by which it will return to a stub, or 0.
uint64_t tw_stubs_return_slot(const struct tw_memory *memory, const struct tw_stub_place *place,
			      const struct user_regs_struct *registers);
