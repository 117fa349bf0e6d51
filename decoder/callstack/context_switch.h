/* context_switch.h: carries the stack across a time for which tracing was off inside the kernel.
 *
 * The kernel turns tracing off several calls deep in __schedule(), and on again in other functions
 * that __schedule() calls. A trace of a whole CPU is cut into threads at much the same places. So
 * the top frames end unseen, and the new ones are known only by the returns that follow. The
 * driver's interrupt handler pauses the trace in the same way. */
#pragma once

#include "decoder/callstack/frames.h"

// Frames whose calls were not traced, innermost first.
struct tw_untraced_calls {
	struct tw_seen_frame frames[32];
	size_t count;
	bool switched; // the thread has been off its CPU
};

// Whether the branches from `resume` to `end` may be too few to show those frames.
bool tw_context_switch_needs_more(const struct tw_branch *resume, const struct tw_branch *end);
// Ends the frames that did not last until `resume`, and finds those that began meanwhile, from the
// branches up to `end`.
void tw_context_switch_out(struct tw_call_stack *stack, const struct tw_branch *resume,
			   const struct tw_branch *end, struct tw_untraced_calls *out);
// Opens those, once the clock is at the resume.
void tw_context_switch_in(struct tw_call_stack *stack, const struct tw_branch *resume,
			  const struct tw_untraced_calls *calls);
// Deals with the return of such a frame, if a gap had hidden its caller.
bool tw_context_switch_return(struct tw_call_stack *stack, const struct tw_branch *branch,
			      const struct tw_branch *end);

// __switch_to() has returned to `info`, where a new thread starts.
void tw_context_switch_to_new_thread(struct tw_call_stack *stack, const struct tw_code_info *info);
