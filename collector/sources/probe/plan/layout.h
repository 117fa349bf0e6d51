/* layout.h: decides which instructions of a function move to stubs, and where the doors go.
 *
 * Invariants: a door's jump covers only moved instructions and padding, and no other door. All
 * that can reach a moved instruction leads to its door, or is itself moved or redirected. A call
 * returns to its original address. The result depends on nothing outside the one symbol, so the
 * stubs of an earlier recording, which a thread may still be in, lead back to sound code. */
#pragma once

#include "collector/sources/probe/analysis/disassemble.h"

// Sets `moved`, `redirected`, `door` and `island` so that every probe in `ops` has its place.
// `*stuck` is the index of an instruction that could not be given a door, or TW_NO_OP on success.
bool tw_layout(tw_ops *ops, bool may_move_calls, uint32_t *stuck, struct tw_error *err);
