/* rewrite.h: many patches, prepared so that writing them takes a few large system calls. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "collector/ptrace/patch.h"

// A zeroed one is empty.
struct tw_rewrite {
	TW_VEC(struct tw_patch_range) spans;
	struct tw_buffer before, after; // the bytes of all spans, one after another
	size_t mismatches;              // patches left out, as memory did not hold their original
	bool failed;                    // memory ran out
};

// `fd` is the process's /proc/PID/mem. These may be called while it runs, and change no byte.
void tw_rewrite_add(struct tw_rewrite *rewrite, int fd, const struct tw_patch *patches,
		    size_t count);
bool tw_rewrite_is_current(const struct tw_rewrite *rewrite, int fd);

// No thread may run in the spans.
bool tw_rewrite_write(const struct tw_rewrite *rewrite, int fd);
void tw_rewrite_free(struct tw_rewrite *rewrite);
