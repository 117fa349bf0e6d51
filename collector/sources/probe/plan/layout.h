/* layout.h: decides which instructions of a function move to stubs, and where the jumps to them go.
 *
 * Invariants: a patch jump covers only moved instructions and padding, and no other patch jump.
 * Whatever can reach a moved instruction arrives at its patch jump, or is itself moved or
 * redirected. A call returns to its original address. The result depends on nothing outside the
 * symbol, so a thread still in the stubs of an earlier recording returns to valid code. */
#pragma once

#include "collector/sources/probe/analysis/disassemble.h"

// Sets `moved`, `redirected`, `jump_len` and `island` so that every probe in `ops` has its place.
// `*stuck` is the index of an instruction whose patch jump does not fit, or TW_NO_OP on success.
bool tw_layout(tw_ops *ops, bool may_move_calls, uint32_t *stuck);
