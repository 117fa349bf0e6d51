#include "decoder/callstack/stubs.h"

#include "base/cursor.h"
#include "decoder/callstack/transfers.h"

enum { PUSH_FROM_RIP = 0x35ff, PUSH_BYTES = 6 };

// A call that was moved into a stub has become a push of its original return address and a jump.
static uint64_t pushed_return_address(const struct tw_code_info *jump)
{
	size_t len = 0;
	const uint8_t *code =
		tw_image_code(jump->image, jump->address - jump->bias - PUSH_BYTES, &len);
	struct tw_cursor cursor = tw_cursor_over(code, len);
	if (tw_cursor_le(&cursor, 2) != PUSH_FROM_RIP)
		return 0;
	tw_cursor_take(&cursor, tw_cursor_le(&cursor, 4));
	return cursor.overrun ? 0 : tw_cursor_le(&cursor, 8);
}

static void leave(struct tw_stub_visit *visit, struct tw_call_stack *stack,
		  const struct tw_code_info *from, const struct tw_branch *branch)
{
	struct tw_builder *builder = stack->builder;
	if (branch->kind == TW_BRANCH_RETURN)
		tw_transfer_return(stack, branch);
	struct tw_open_span call;
	bool moved = branch->kind != TW_BRANCH_RETURN && visit->at_entry &&
		     tw_stack_postpone(stack, &call);
	if (visit->waited && !tw_stack_is_empty(stack))
		tw_builder_open(builder, TW_FUNCTION_HELD, 0, 0);
	tw_builder_advance(builder, tw_branch_time(branch), tw_is_measured(branch),
			   visit->instructions);
	if (visit->waited && !tw_stack_is_empty(stack))
		tw_builder_close(builder, 0);
	if (moved)
		tw_stack_reopen(stack, &call);
	*visit = (struct tw_stub_visit){ 0 };
	if (branch->kind == TW_BRANCH_RETURN || tw_stack_is_empty(stack))
		return;
	struct tw_branch moved_call = { .from = pushed_return_address(from) - 1,
					.to = branch->to,
					.len = 1 };
	if (moved_call.from + 1)
		tw_transfer_call(stack, &moved_call);
	else
		tw_transfer_jump(stack, branch->from, branch->to,
				 branch->flags & TW_BRANCH_INDIRECT);
}

bool tw_stubs_follow(struct tw_stub_visit *visit, struct tw_kernel_entry *kernel,
		     struct tw_call_stack *stack, const struct tw_branch *branch)
{
	bool resumes = branch->kind == TW_BRANCH_RESUME;
	struct tw_code_info info = tw_stack_code_at(stack, resumes ? branch->to : branch->from);
	if (info.kind != TW_CODE_STUB || branch->kind == TW_BRANCH_GAP ||
	    (resumes && !visit->inside)) {
		tw_builder_advance(stack->builder, stack->builder->now, !stack->builder->estimated,
				   visit->instructions);
		*visit = (struct tw_stub_visit){ 0 };
		return false;
	}
	if (!visit->inside) {
		const struct tw_builder *builder = stack->builder;
		visit->inside = true;
		visit->at_entry =
			builder->stack.len &&
			builder->instructions - tw_vec_last(&builder->stack)->first_instruction <=
				2;
	}
	visit->instructions += branch->instructions;
	if (resumes) {
		kernel->cause = TW_ENTRY_UNKNOWN;
		visit->instructions += kernel->skipped;
		kernel->skipped = 0;
	} else if (branch->kind == TW_BRANCH_SYSCALL || branch->kind == TW_BRANCH_INTERRUPT) {
		visit->waited |= branch->kind == TW_BRANCH_SYSCALL;
		tw_kernel_enter(kernel, stack, branch);
	} else if (branch->to && tw_stack_code_at(stack, branch->to).kind != TW_CODE_STUB) {
		leave(visit, stack, &info, branch);
	}
	return true;
}

void tw_stubs_end(struct tw_stub_visit *visit, struct tw_call_stack *stack)
{
	if (visit->waited)
		tw_stack_pop(stack, 0);
	*visit = (struct tw_stub_visit){ 0 };
}
