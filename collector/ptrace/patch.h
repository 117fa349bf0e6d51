/* patch.h: a change to a tracee's code, which the guardian undoes when it detaches. */
#pragma once

#include <stdint.h>

#define TW_PATCH_MAX 23

struct tw_patch {
	uint64_t address;
	uint64_t detour; // where to move a thread at `address` when the patch is undone, or 0
	uint8_t len;
	uint8_t bytes[TW_PATCH_MAX];
	uint8_t original[TW_PATCH_MAX];
};

// A thread that would resume at `from` must resume at `to` instead.
struct tw_detour {
	uint64_t from, to;
};

struct tw_patch_range {
	uint64_t start, end;
};

#define TW_MAX_PAUSED 1024

// When the guardian kept threads of a process from running, by the TSC; `end` is 0 if it did not.
// Those that slept through it are not listed.
struct tw_pause {
	uint64_t end;
	uint32_t count;
	struct tw_paused_thread {
		int32_t tid;
		uint64_t start;
	} threads[TW_MAX_PAUSED];
};
