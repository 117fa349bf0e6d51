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

// When the guardian kept the threads of a process from running, by the TSC. Zero if it did not.
struct tw_pause {
	uint64_t start, end;
};
