/* patch.h: a change to a tracee's code, which the guardian undoes when it detaches. */
#pragma once

#include <stdint.h>

#define TW_PATCH_MAX 23

struct tw_patch {
	uint64_t address;
	uint64_t detour; // where to move a thread at `address` when the patch is undone, or 0
	uint8_t len;
	uint8_t bytes[TW_PATCH_MAX];
};
