#include "decoder/callstack/generated.h"

// V8's baseline code begins with a call that sets up its frame, or goes on in optimised code.
enum { PROLOGUE_BYTES = 32 };

static bool is_prologue_of(const struct tw_call_stack *stack, const struct tw_code_info *info)
{
	const struct tw_frame *caller = stack->top - 1;
	return caller->function == info->function && caller->low != info->low &&
	       stack->top->return_address - caller->low <= PROLOGUE_BYTES;
}

bool tw_generated_jump(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	if (tw_stack_is_empty(stack) || !tw_frame_is_call(stack->top))
		return false;
	if (info->lacks_tail_calls && info->is_entry && is_prologue_of(stack, info))
		tw_stack_pop(stack, 0);
	else if (tw_stack_code_at(stack, stack->top->low).lacks_tail_calls)
		stack->top->roles |= TW_ROLE_NO_TAIL_CALLS;
	else if (!(stack->top->roles & TW_ROLE_NO_TAIL_CALLS))
		return false;
	if (info->lacks_tail_calls && info->function != stack->top->function)
		return false;
	tw_frame_move(stack->top, info);
	return true;
}

void tw_generated_arrive(struct tw_call_stack *stack, const struct tw_view *before,
			 const struct tw_branch *last)
{
	const struct tw_mapping *mapping = tw_view_find(stack->view, last->to);
	if (last->kind > TW_BRANCH_TAKEN || last->kind == TW_BRANCH_RETURN || !mapping ||
	    !mapping->object->code.size || mapping->object->original || tw_stack_is_empty(stack))
		return;
	struct tw_code_info old = *tw_code_cache_get(stack->cache, before, last->to);
	struct tw_code_info info = tw_stack_code_at(stack, last->to);
	uint64_t next = last->from + last->len;
	struct tw_frame *top = stack->top;
	if (!old.image && last->kind == TW_BRANCH_CALL) {
		tw_stack_push(stack, tw_frame_for(&info, next, 0), 0, last->from - top->bias);
	} else if (old.image && old.function == top->function && !top->called &&
		   tw_frame_is_call(top) && stack->builder->stack.len == top->level + 1) {
		tw_frame_move(top, &info);
		top->function = info.function;
		tw_builder_rename(stack->builder, info.function);
		if (old.guessed && info.is_entry)
			tw_builder_set_flags(stack->builder, top->level, 0, TW_SPAN_UNCERTAIN);
	}
}
