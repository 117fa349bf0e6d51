/* memory.h: the guardian's changes to a tracee's code, with the log that undoes them.
 *
 * Invariant: a change is in the log before it is in the tracee. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "collector/ptrace/patch.h"

struct tw_undo {
	struct tw_patch patch;
	uint8_t original[TW_PATCH_MAX];
	bool is_trap;
};

// An address space, shared by the threads that run in it.
struct tw_memory {
	int fd; // /proc/PID/mem
	size_t users;
	TW_VEC(struct tw_undo) undos;
	struct tw_map traps;   // from the address of an INT3 to the byte that it replaced
	struct tw_map detours; // from a patch's address to its `detour`
};

struct tw_memory *tw_memory_open(int32_t tid, const struct tw_memory *forked_from);
void tw_memory_release(struct tw_memory *memory);
// These two return 0 or an errno. A trap is an INT3 breakpoint.
int tw_memory_patch(struct tw_memory *memory, const struct tw_patch *patch);
int tw_memory_add_trap(struct tw_memory *memory, uint64_t address);
void tw_memory_enable_trap(const struct tw_memory *memory, uint64_t address, bool enabled);
// Drops the changes in a range that was unmapped.
void tw_memory_forget(struct tw_memory *memory, uint64_t start, uint64_t end);
// Undoes all changes, newest first, except where something else has overwritten them.
void tw_memory_restore(struct tw_memory *memory);
