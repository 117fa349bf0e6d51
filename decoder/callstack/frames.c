#include "decoder/callstack/frames.h"

void tw_stack_init(struct tw_call_stack *stack, struct tw_code_cache *cache, bool inlines,
		   struct tw_builder *builder)
{
	*stack = (struct tw_call_stack){ .builder = builder, .cache = cache, .inlines = inlines };
	struct tw_frame sentinel = { .roles = TW_ROLE_INFERRED };
	tw_builder_check(builder, tw_vec_push(&stack->frames, sentinel));
	stack->top = stack->frames.items;
}

void tw_stack_free(struct tw_call_stack *stack)
{
	tw_map_free(&stack->syscalls);
	tw_vec_each(fiber, &stack->parked)
		tw_vec_free(fiber);
	tw_vec_free(&stack->parked);
	tw_vec_free(&stack->frames);
	tw_vec_free(&stack->seen);
	tw_nesting_free(&stack->nesting);
}

static bool push_frame(struct tw_call_stack *stack, struct tw_frame frame, size_t level)
{
	frame.level = level;
	if (!tw_builder_check(stack->builder, tw_vec_push(&stack->frames, frame)))
		return false;
	stack->top = tw_vec_last(&stack->frames);
	return true;
}

void tw_stack_push(struct tw_call_stack *stack, struct tw_frame frame, uint32_t flags,
		   uint64_t call_site)
{
	frame.inlined = NULL;
	if (push_frame(stack, frame, stack->builder->stack.len) && !(frame.roles & TW_ROLE_HIDDEN))
		tw_builder_open(stack->builder,
				frame.roles & TW_ROLE_ZONE ? frame.zone : frame.function, flags,
				call_site);
}

void tw_stack_push_seen(struct tw_call_stack *stack, const struct tw_seen_frame *seen)
{
	struct tw_code_info code = tw_stack_code_at(stack, seen->address);
	tw_stack_push(stack, tw_frame_found_at(&code, seen->return_address),
		      seen->at_entry ? 0 : TW_SPAN_CUT_START, 0);
	if (!seen->at_entry)
		tw_stack_restore_inlined(stack, seen->address);
}

void tw_stack_pop_to(struct tw_call_stack *stack, size_t count, uint32_t flags)
{
	if (!count || count >= stack->frames.len)
		return;
	tw_builder_close_to(stack->builder, stack->frames.items[count].level, flags);
	stack->frames.len = count;
	stack->top = tw_vec_last(&stack->frames);
}

void tw_stack_pop_to_call(struct tw_call_stack *stack)
{
	while (!tw_frame_is_call(stack->top))
		tw_stack_pop(stack, 0);
}

static void note_seen(struct tw_call_stack *stack, struct tw_seen_frame seen)
{
	if (stack->surveying)
		tw_builder_check(stack->builder, tw_vec_push(&stack->seen, seen));
}

void tw_stack_cut(struct tw_call_stack *stack)
{
	tw_stack_pop_to(stack, 1, TW_SPAN_CUT_END);
	tw_builder_cut(stack->builder);
	stack->goroutines.returns.len = 0;
	note_seen(stack, (struct tw_seen_frame){ 0 });
}

void tw_stack_begin(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	if (!info->is_entry || info->kind != TW_CODE_FUNCTION)
		return;
	tw_stack_push(stack, tw_frame_for(info, 0, TW_ROLE_INFERRED), 0, 0);
	note_seen(stack, (struct tw_seen_frame){ info->address, 0, info->function, true });
}

static const struct tw_inlined *inlined_at(const struct tw_call_stack *stack,
					   const struct tw_code_info *info)
{
	uint64_t end;
	return stack->inlines && info->image && info->kind == TW_CODE_FUNCTION
		       ? tw_image_inlined_at(info->image, info->address - info->bias, &end)
		       : NULL;
}

void tw_stack_restore(struct tw_call_stack *stack, const struct tw_frame *frames, size_t count,
		      uint32_t flags)
{
	for (const struct tw_frame *frame = frames; frame < frames + count; frame++) {
		if (frame->return_address)
			tw_stack_restore_inlined(stack, frame->return_address - 1);
		tw_stack_push(stack, *frame,
			      flags | TW_SPAN_CUT_START |
				      (frame->roles & TW_ROLE_SIGNAL ? TW_SPAN_SIGNAL : 0),
			      0);
	}
}

static uint32_t inlined_function(struct tw_call_stack *stack, struct tw_image *image,
				 const struct tw_inlined *copy)
{
	uint32_t function = TW_FUNCTION_UNKNOWN;
	stack->builder->failed |= !tw_functions_add_inlined(stack->cache->functions, image, copy,
							    &function, stack->builder->err);
	return function;
}

void tw_stack_note_return(struct tw_call_stack *stack, uint64_t address)
{
	if (stack->seen.len && tw_vec_last(&stack->seen)->address)
		tw_vec_last(&stack->seen)->return_address = address;
}

void tw_stack_infer_caller(struct tw_call_stack *stack, uint64_t address, bool by_return)
{
	// What has run so far ran in the call just before a return address.
	struct tw_code_info info = tw_stack_code_at(stack, address - by_return);
	struct tw_frame frame = tw_frame_found_at(&info, 0);
	frame.roles |= TW_ROLE_INFERRED;
	if (by_return && stack->goroutines.returns.len)
		tw_builder_check(stack->builder, tw_vec_push(&stack->goroutines.returns, address));
	if (by_return)
		tw_stack_note_return(stack, address);
	note_seen(stack, (struct tw_seen_frame){ info.address, 0, info.function, false });
	frame.inlined = inlined_at(stack, &info);
	for (const struct tw_inlined *copy = frame.inlined; copy; copy = copy->parent)
		tw_builder_infer_caller(stack->builder, inlined_function(stack, info.image, copy),
					TW_SPAN_INLINED);
	tw_builder_infer_caller(stack->builder, info.function, 0);
	push_frame(stack, frame, 0);
}

void tw_stack_replace(struct tw_call_stack *stack, const struct tw_code_info *info, uint32_t flags)
{
	struct tw_builder *builder = stack->builder;
	struct tw_frame old = *stack->top;
	// An inlined retpoline makes an indirect call by calling a label that then jumps.
	if (old.roles & TW_ROLE_HIDDEN) {
		tw_stack_pop(stack, 0);
		tw_stack_push(stack, tw_frame_for(info, old.return_address, 0), flags,
			      old.return_address - 1 - old.bias);
		return;
	}
	tw_stack_pop_to_call(stack);
	old = *stack->top;
	struct tw_frame frame = tw_frame_for(
		info, old.return_address,
		old.roles & (TW_ROLE_SIGNAL | TW_ROLE_INFERRED | TW_ROLE_UNTRACED_CALL));
	frame.interrupted = old.interrupted;
	if (old.roles & TW_ROLE_UNBOUND)
		frame.roles |=
			TW_ROLE_RESOLVER | (old.roles & TW_ROLE_PROVISIONAL ? 0 : TW_ROLE_WAS_TAIL);
	if (old.roles & TW_ROLE_PROVISIONAL) {
		frame.level = old.level;
		*stack->top = frame;
		tw_builder_rename(builder, info->function);
		return;
	}
	if (!(old.roles & TW_ROLE_RESOLVER) || old.roles & TW_ROLE_WAS_TAIL)
		flags |= TW_SPAN_TAIL;
	if (old.roles & TW_ROLE_SIGNAL)
		flags |= TW_SPAN_SIGNAL;
	uint64_t call_site =
		old.level < builder->stack.len ? builder->stack.items[old.level].call_site : 0;
	tw_stack_pop(stack, 0);
	tw_stack_push(stack, frame, flags, call_site);
}

bool tw_stack_postpone(struct tw_call_stack *stack, struct tw_open_span *call)
{
	struct tw_builder *builder = stack->builder;
	if (tw_stack_is_empty(stack) || builder->stack.len != stack->top->level + 1)
		return false;
	*call = *tw_vec_last(&builder->stack);
	return tw_builder_undo_open(builder);
}

void tw_stack_reopen(struct tw_call_stack *stack, const struct tw_open_span *call)
{
	tw_builder_open(stack->builder, call->function, call->flags & ~TW_SPAN_START_ESTIMATED,
			call->call_site);
}

static uint32_t depth_of(const struct tw_inlined *copy)
{
	return copy ? copy->depth : 0;
}

static const struct tw_inlined *ancestor(const struct tw_inlined *copy, uint32_t depth)
{
	while (depth_of(copy) > depth)
		copy = copy->parent;
	return copy;
}

static const struct tw_inlined *common_ancestor(const struct tw_inlined *a,
						const struct tw_inlined *b)
{
	uint32_t depth = TW_MIN(depth_of(a), depth_of(b));
	for (a = ancestor(a, depth), b = ancestor(b, depth); a != b; b = b->parent)
		a = a->parent;
	return a;
}

// The compiler interleaves an inlined call with its surroundings, so it may come in pieces. The
// piece that runs its entry is the call; the others are cut, unless inlines.c knows better.
void tw_stack_inline(struct tw_call_stack *stack, struct tw_image *image,
		     const struct tw_inlined *copy, uint64_t address)
{
	struct tw_builder *builder = stack->builder;
	struct tw_frame *frame = stack->top;
	const struct tw_inlined *shared = common_ancestor(copy, frame->inlined);
	tw_builder_close_to(builder, frame->level + 1 + depth_of(shared), 0);
	for (uint32_t depth = depth_of(shared) + 1; depth <= depth_of(copy); depth++)
		tw_builder_open(builder, inlined_function(stack, image, ancestor(copy, depth)),
				TW_SPAN_INLINED | TW_SPAN_CUT_START, 0);
	frame->inlined = copy;
	for (; copy; copy = copy->parent)
		if (copy->entry == address)
			tw_builder_set_flags(builder, frame->level + copy->depth, 0,
					     TW_SPAN_CUT_START);
}

void tw_stack_cut_inlined(struct tw_call_stack *stack, uint64_t address)
{
	struct tw_frame *frame = stack->top;
	if (!frame->inlined)
		return;
	struct tw_code_info info = tw_stack_code_at(stack, address);
	frame->inlined = common_ancestor(frame->inlined, inlined_at(stack, &info));
	tw_builder_close_to(stack->builder, frame->level + 1 + depth_of(frame->inlined),
			    TW_SPAN_CUT_END);
}

void tw_stack_restore_inlined(struct tw_call_stack *stack, uint64_t address)
{
	if (!stack->inlines || tw_stack_is_empty(stack) || stack->top->roles & TW_ROLE_HIDDEN)
		return;
	struct tw_code_info info = tw_stack_code_at(stack, address);
	tw_stack_inline(stack, info.image, inlined_at(stack, &info), UINT64_MAX);
}
