/* transfers.h: what a call, a return or a jump does to the stack, however odd it is.
 *
 * Frames are matched by return address. A name or a symbol's bounds decide only where no return
 * address can. */
#pragma once

#include "decoder/callstack/frames.h"

void tw_transfer_call(struct tw_call_stack *stack, const struct tw_branch *branch);
void tw_transfer_return(struct tw_call_stack *stack, const struct tw_branch *branch);
void tw_transfer_jump(struct tw_call_stack *stack, uint64_t from, uint64_t to, bool indirect);

// Control has reached the middle of a function without a branch, as when a signal handler changes
// the context that it returns to.
void tw_transfer_land(struct tw_call_stack *stack, const struct tw_code_info *info);

// Code has run at an address outside the top frame's symbol, with no branch leading there.
void tw_transfer_fall_through(struct tw_call_stack *stack, uint64_t address);
