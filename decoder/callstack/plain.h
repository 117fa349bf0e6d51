/* plain.h: follows runs of plain calls, returns and tail calls, which nearly all events are.
 *
 * transfers.c would do the same with them, more slowly. */
#pragma once

#include "decoder/callstack/frames.h"

// Returns the first branch that it did not take. Not for a stack that follows inlined functions.
const struct tw_branch *tw_follow_plainly(struct tw_stack *stack, const struct tw_branch *first,
					  const struct tw_branch *end);
