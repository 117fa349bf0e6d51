/* goroutines.h: the stack's rules for Go, whose runtime grows stacks and switches between them.
 *
 * A goroutine leaves its stack by calling mcall or morestack, and `gogo` jumps to the next one. If
 * that is plainly the same, its calls go on whole. Otherwise they end as cut.
 *
 * Most goroutines resume at one address, and perhaps on another thread, so the trace does not say
 * which it is. Its callers are inferred as it returns to them, as at the start of a trace. When it
 * stops again, those return addresses select among the stacks that this thread has parked, which
 * supply the remaining callers. */
#pragma once

#include "decoder/callstack/frames.h"

// These three are true if they have dealt with the branch.
bool tw_goroutines_call(struct tw_call_stack *stack, const struct tw_code_info *info,
			uint64_t return_address);
bool tw_goroutines_jump(struct tw_call_stack *stack, uint64_t from,
			const struct tw_code_info *info);
// For a return that does not lead where the top frame expects.
bool tw_goroutines_return(struct tw_call_stack *stack, uint64_t from,
			  const struct tw_code_info *info);

// Whether a signal handler has made it look as if the code that it interrupted had called this.
static inline bool tw_is_injected_call(const struct tw_code_info *info)
{
	return info->is_entry && (info->part == TW_GO_PREEMPT || info->part == TW_GO_SIGPANIC);
}

// The track ends, perhaps in a goroutine that has resumed.
void tw_goroutines_end(struct tw_call_stack *stack);
void tw_goroutines_forget(struct tw_call_stack *stack);
