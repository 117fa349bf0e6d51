/* generated.h: the stack's rules for code from a JIT compiler, in which one function has several
 * versions, and an address may belong to one function after another. */
#pragma once

#include "decoder/callstack/frames.h"

// Deals with a jump that only carries a call on in another version of its function, or in the
// runtime's code on the way there.
bool tw_generated_jump(struct tw_call_stack *stack, const struct tw_code_info *info);

// The view has changed just after `last`. If that branch led to code which the new view is the
// first to have, corrects what it did to the stack.
void tw_generated_arrive(struct tw_call_stack *stack, const struct tw_view *before,
			 const struct tw_branch *last);
