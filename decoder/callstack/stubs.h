/* stubs.h: keeps our own probe code out of a timeline.
 *
 * Under `pt`, --slower-than patches the trigger, so its entry and exits lead through stubs. The
 * trigger's span runs from the end of its entry stub to the start of its exit stub, so that their
 * time and instructions count as its caller's. */
#pragma once

#include "decoder/callstack/kernel_entry.h"

struct tw_stub_visit {
	uint64_t instructions;
	bool inside;
	bool waited;   // it made a system call, as the exit of a slow call does
	bool at_entry; // the function had run nothing but the jump to its stub
};

// Deals with an event that lies in a stub, or resumes there. False for any other.
bool tw_stubs_follow(struct tw_stub_visit *visit, struct tw_kernel_entry *kernel,
		     struct tw_call_stack *stack, const struct tw_branch *branch);
// A track that ends while a slow call waits in its exit stub holds the whole of that call.
void tw_stubs_end(struct tw_stub_visit *visit, struct tw_call_stack *stack);
