/* memory.h: a tracee's address space, and the log of the guardian's changes to its code. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "collector/ptrace/guardian/ledger.h"
#include "collector/ptrace/patch.h"
#include "collector/ptrace/translation/translation.h"

typedef TW_VEC(struct tw_patch) tw_patch_log;

// A word of the program's that limits how long its probes wait for tickwise.
struct tw_probe_timeout {
	uint64_t address, ticks; // zero for none
};

// Shared by the threads that run in it.
struct tw_memory {
	int own_fd;  // /proc/TID/mem, or -1; see tw_memory_fd
	int32_t tid; // one of the threads
	size_t users;
	struct tw_translation *translation; // null until a thread needs it
	tw_patch_log log;                   // oldest first
	struct tw_map traps;        // from the address of an INT3 to the byte that it replaced
	struct tw_patch_range libc; // its code; zero until that is needed
	struct tw_probe_timeout timeout;
	bool timeout_cut;
	struct tw_ledger ledger;
};

// The moves that one change of code asks of each thread. Shared by those that have yet to make it.
struct tw_detours {
	size_t users;
	TW_VEC(struct tw_detour) by_address;
};

struct tw_memory *tw_memory_open(int32_t tid, const struct tw_memory *forked_from);
void tw_memory_release(struct tw_memory *memory);
// Its /proc/TID/mem, or -1. When descriptors run short, address spaces take turns at one, so this
// lasts only until the next call.
int tw_memory_fd(const struct tw_memory *memory);
// What is stored is not logged.
bool tw_memory_load(const struct tw_memory *memory, uint64_t address, void *bytes, size_t len);
bool tw_memory_store(const struct tw_memory *memory, uint64_t address, const void *bytes,
		     size_t len);
// These two return 0 or an errno. A trap is an INT3 breakpoint.
int tw_memory_patch(struct tw_memory *memory, const struct tw_patch *patch);
int tw_memory_add_trap(struct tw_memory *memory, uint64_t address);
void tw_memory_enable_trap(const struct tw_memory *memory, uint64_t address, bool enabled);
// Sets the probes' timeout to zero, or back.
void tw_memory_cut_timeouts(struct tw_memory *memory, bool cut);
// Whether patched code has its original bytes again, as when the program has had it read from its
// file. Looks at one patch in each page, or in a sample of the pages if there are many.
bool tw_memory_has_lost_patches(const struct tw_memory *memory);
// Drops the changes in a range that was unmapped.
void tw_memory_forget(struct tw_memory *memory, uint64_t start, uint64_t end);

// Where a thread at the address is to go; 0 if it may stay.
uint64_t tw_detours_find(const struct tw_detours *detours, uint64_t address);
void tw_detours_release(struct tw_detours **detours);
