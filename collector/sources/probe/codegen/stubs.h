/* stubs.h: turns a plan into machine code and patches, for one place in one process. */
#pragma once

#include "collector/ptrace/patch.h"
#include "collector/sources/probe/codegen/emit.h"
#include "collector/sources/probe/plan/plan.h"

struct tw_stubs {
	struct tw_plan *plan;
	uint64_t bias;
	struct tw_code_block code;
};

typedef TW_VEC(struct tw_patch) tw_patches;

// Two passes. Set `plan`, `bias` and `code.light`, and call this to learn the size and the offsets
// of the stubs. Then set `code.address` and call it again. False when memory runs out.
bool tw_stubs_write(struct tw_stubs *stubs, struct tw_runtime settings, bool samples);
// Appends the patches that one of the plan's instructions needs. False when memory runs out.
bool tw_stubs_patch(struct tw_stubs *stubs, const struct tw_op *op, tw_patches *patches);
