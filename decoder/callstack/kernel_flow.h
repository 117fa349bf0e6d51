/* kernel_flow.h: the stack's rules for a trace that follows the kernel's own code.
 *
 * A system call, an interrupt or a fault is like a call of [kernel], and the IRET or SYSRET is its
 * return. So interrupts nest, and gaps are lined up across them as across any other call. */
#pragma once

#include "decoder/callstack/frames.h"

// The kernel is entered at `info`. `return_address` is 0 if it is not known.
void tw_kernel_flow_enter(struct tw_call_stack *stack, const struct tw_code_info *info,
			  struct tw_resume_address expected, uint64_t return_address,
			  uint32_t flags);
// An IRET leads to `info`, in the kernel.
void tw_kernel_flow_return(struct tw_call_stack *stack, const struct tw_code_info *info);
// Ends all of the kernel's frames, and says where their entry expected user code to go on; at 0 if
// the entry was not seen.
struct tw_resume_address tw_kernel_flow_leave(struct tw_call_stack *stack, uint32_t flags);
// The stack is empty after a far return to `address`: adds the frame that it leads to.
void tw_kernel_flow_infer_interrupted(struct tw_call_stack *stack, uint64_t address);

// Deals with a return or a jump in the kernel, if the rules for user code would get it wrong. The
// branches up to `end` may be read.
bool tw_kernel_flow_transfer(struct tw_call_stack *stack, const struct tw_branch *branch,
			     const struct tw_branch *end);
