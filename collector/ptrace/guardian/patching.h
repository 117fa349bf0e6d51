/* patching.h: writes and undoes patches in a running process.
 *
 * Everything is prepared while the program runs. It is paused only for the write, and each thread
 * is moved off the changed code at its next stop, which comes before its next instruction. */
#pragma once

#include "collector/ptrace/guardian/rewrite.h"
#include "collector/ptrace/guardian/tracer.h"

// What tickwise has sent for the next commit or revert. A zeroed one is empty.
struct tw_staging {
	tw_patch_log patches;
	struct tw_rewrite rewrite;
	TW_VEC(struct tw_detour) detours;
	TW_VEC(struct tw_patch_range) ranges;
};

void tw_staging_free(struct tw_staging *staging);

// These return 0 or an errno. `request` is one of TW_REQUEST_STAGE_*, with `body` bytes.
int tw_patching_stage(struct tw_staging *staging, const struct tw_memory *memory,
		      const struct tw_request *request, size_t body);
// All or nothing: ESTALE if the code is not what the patches expect. No thread is stopped if the
// code is `unused`.
int tw_patching_commit(struct tw_tracer *tracer, struct tw_memory *memory,
		       struct tw_staging *staging, bool unused, struct tw_pause *pause);
// Undoes the patches in the staged ranges, except where something else has overwritten them.
int tw_patching_revert(struct tw_tracer *tracer, struct tw_memory *memory,
		       const struct tw_staging *staging, struct tw_pause *pause);
// Undoes all of them, and marks the threads as leaving.
void tw_patching_revert_all(struct tw_tracer *tracer, struct tw_memory *memory);
