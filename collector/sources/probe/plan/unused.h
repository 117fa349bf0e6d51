/* unused.h: finds the patches that no probe needs any more, once functions have been dropped.
 *
 * Patches depend on each other: a jump covers the instructions after it, a stub leads into another
 * stub, and a branch island lies in moved bytes. So they come off in groups, or stay. */
#pragma once

#include "collector/sources/probe/plan/plan.h"

typedef bool tw_op_filter(void *context, const struct tw_op *op);

// Sets `unused` in each group that holds no probe of a function that is still probed, and no
// instruction that `is_pinned`. False when memory runs out.
bool tw_plan_mark_unused(struct tw_plan *plan, tw_op_filter *is_pinned, void *context);
