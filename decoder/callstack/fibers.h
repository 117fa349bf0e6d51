/* fibers.h: one stack per fiber, where a thread runs several.
 *
 * The trace holds no stack pointer, so a parked fiber is known by the address that it will return
 * to. Its spans end as cut when it is parked, and open again as cut when it resumes. */
#pragma once

#include "decoder/callstack/frames.h"

// Ends the top frame, which is the one that switches, parks the stack, and leaves it empty.
void tw_fibers_park(struct tw_call_stack *stack);

// If a parked fiber has a frame that returns to `address`, parks this stack and resumes that one
// from there. Only a fiber's top frame counts, unless `any_frame`.
bool tw_fibers_resume(struct tw_call_stack *stack, uint64_t address, bool any_frame);

void tw_fibers_forget(struct tw_call_stack *stack);

// False if no parked fiber's innermost frame returns to an address. It is quick, and seldom true
// otherwise.
static inline bool tw_fibers_may_resume(const struct tw_call_stack *stack, uint64_t address)
{
	return stack->parked_at[address % TW_COUNT(stack->parked_at)];
}
