#include "decoder/callstack/kernel_flow.h"

#include "decoder/callstack/context_switch.h"
#include "decoder/callstack/transfers.h"

enum { PATCHED_CALL_BYTES = 5 };

void tw_kernel_flow_enter(struct tw_call_stack *stack, const struct tw_code_info *info,
			  struct tw_resume_address expected, uint64_t return_address,
			  uint32_t flags)
{
	// Whatever its name, the code at which the kernel is entered is its entry code.
	struct tw_code_info entry = *info;
	entry.function = TW_FUNCTION_KERNEL;
	entry.kind = TW_CODE_FUNCTION;
	entry.is_entry = true;
	if (tw_stack_is_empty(stack)) {
		tw_stack_begin(stack, &entry);
		tw_builder_set_flags(stack->builder, 0, flags, 0);
		return;
	}
	struct tw_frame frame = tw_frame_for(&entry, return_address, TW_ROLE_KERNEL_ENTRY);
	frame.interrupted = expected;
	tw_stack_push(stack, frame, flags, 0);
}

static struct tw_resume_address expected_by(const struct tw_frame *entry)
{
	return entry->roles & TW_ROLE_KERNEL_ENTRY
		       ? entry->interrupted
		       : (struct tw_resume_address){ .at = entry->return_address };
}

void tw_kernel_flow_infer_interrupted(struct tw_call_stack *stack, uint64_t address)
{
	tw_stack_note_return(stack, address);
	tw_stack_infer_caller(stack, address, false);
}

void tw_kernel_flow_return(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	// sync_core() runs an IRET to its own next instruction, since that serialises the CPU.
	if (tw_frame_holds(stack->top, info->address) && !tw_frame_is_kernel_entry(stack->top))
		return;
	tw_stack_pop_to_call(stack);
	struct tw_resume_address expected = expected_by(stack->top);
	tw_stack_pop(stack, 0);
	if (tw_stack_is_empty(stack)) {
		tw_kernel_flow_infer_interrupted(stack, info->address);
		return;
	}
	// An exception's fixup lies in the function that faulted.
	if (info->address == expected.at || tw_frame_holds(stack->top, info->address))
		return;
	// While an instruction is being patched, it is an INT3 whose handler does the new one's
	// work.
	bool calls = expected.at && (info->is_entry || info->kind == TW_CODE_THUNK) &&
		     tw_frame_holds(stack->top, expected.at) &&
		     tw_stack_code_at(stack, expected.at).kind == TW_CODE_FUNCTION;
	if (calls)
		tw_transfer_call(stack, &(struct tw_branch){ expected.at, info->address,
							     .len = PATCHED_CALL_BYTES });
	else
		tw_transfer_jump(stack, expected.at, info->address, true);
}

struct tw_resume_address tw_kernel_flow_leave(struct tw_call_stack *stack, uint32_t flags)
{
	const struct tw_frame *entry = stack->top + 1;
	while (tw_is_kernel_address(entry[-1].low))
		entry--;
	if (entry > stack->top)
		return (struct tw_resume_address){ 0 };
	struct tw_resume_address expected = expected_by(entry);
	size_t count = entry - stack->frames.items;
	tw_stack_pop_to(stack, count + 1, TW_SPAN_CUT_END);
	tw_stack_pop_to(stack, count, flags);
	return expected;
}

static bool take_return(struct tw_call_stack *stack, const struct tw_branch *branch,
			const struct tw_branch *end)
{
	if (stack->top->roles & TW_ROLE_JUMPS)
		return false;
	struct tw_code_info info = tw_stack_code_at(stack, branch->to);
	if (info.function == TW_FUNCTION_KERNEL && info.address == info.low) {
		tw_context_switch_to_new_thread(stack, &info);
		return true;
	}
	// One part of the entry code has called another, as ret_from_fork_asm does.
	if (info.function == TW_FUNCTION_KERNEL && tw_frame_is_kernel_entry(stack->top) &&
	    !stack->top->return_address) {
		tw_frame_move(stack->top, &info);
		return true;
	}
	return tw_context_switch_return(stack, branch, end);
}

static bool take_jump(struct tw_call_stack *stack, const struct tw_branch *branch)
{
	if (!tw_frame_is_left(stack->top, branch))
		return true;
	struct tw_code_info info = tw_stack_code_at(stack, branch->to);
	// Calls that fill the CPU's return stack buffer, as at a context switch, never return.
	while (info.kind == TW_CODE_FUNCTION &&
	       (stack->top->roles & (TW_ROLE_HIDDEN | TW_ROLE_JUMPS)) == TW_ROLE_HIDDEN)
		tw_stack_pop(stack, 0);
	if (!tw_frame_is_kernel_entry(stack->top))
		return false;
	tw_frame_move(stack->top, &info);
	return true;
}

bool tw_kernel_flow_transfer(struct tw_call_stack *stack, const struct tw_branch *branch,
			     const struct tw_branch *end)
{
	if (branch->kind == TW_BRANCH_RETURN)
		return take_return(stack, branch, end);
	return (branch->kind == TW_BRANCH_JUMP || branch->kind == TW_BRANCH_TAKEN) &&
	       take_jump(stack, branch);
}
