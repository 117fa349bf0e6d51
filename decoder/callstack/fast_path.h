/* fast_path.h: a tight loop for ordinary calls, returns and tail calls, which nearly all events
 * are.
 *
 * transfers.c would give the same result, more slowly. */
#pragma once

#include "decoder/callstack/frames.h"

// Returns the first branch that it did not take. Not for a stack that follows inlined functions.
const struct tw_branch *tw_fast_path_run(struct tw_call_stack *stack, const struct tw_branch *first,
					 const struct tw_branch *end);
