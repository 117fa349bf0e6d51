#include "decoder/callstack/inlines.h"

#include "image/instruction.h"

static bool is_entry(const struct tw_inlined *copy, uint64_t address)
{
	while (copy && copy->entry != address)
		copy = copy->parent;
	return copy != NULL;
}

static bool find_steps(struct tw_inlines *inlines, struct tw_image *image,
		       struct tw_inline_block *block)
{
	unsigned bits = tw_image_is_32bit(image) ? 32 : 64;
	uint64_t address = block->address, end = 0;
	const struct tw_inlined *copy = NULL;
	block->first_step = inlines->steps.len;
	for (uint32_t before = 0; before < block->instructions; before++) {
		const struct tw_inlined *previous = copy;
		if (address >= end)
			copy = tw_image_inlined_at(image, address, &end);
		if ((!before || copy != previous || is_entry(copy, address)) &&
		    !tw_vec_push(&inlines->steps, (struct tw_inline_step){ copy, address, before }))
			return false;
		size_t len;
		const uint8_t *code = tw_image_code(image, address, &len);
		struct tw_instruction instruction;
		if (!code || !tw_instruction_decode(code, len, address, bits, &instruction))
			break;
		address += instruction.len;
	}
	block->steps = inlines->steps.len - block->first_step;
	return true;
}

static const struct tw_inline_block *find_block(struct tw_inlines *inlines, struct tw_image *image,
						uint64_t address, uint32_t instructions)
{
	struct tw_inline_block block = { .image = image,
					 .address = address,
					 .instructions = instructions };
	for (uint64_t key = address ^ (uintptr_t)image << 16 ^ (uint64_t)instructions << 48;;
	     key++) {
		uint64_t *index = tw_map_insert(&inlines->block_index, key);
		if (!index)
			return NULL;
		if (!*index) {
			if (!find_steps(inlines, image, &block) ||
			    !tw_vec_push(&inlines->blocks, block))
				return NULL;
			*index = inlines->blocks.len;
		}
		const struct tw_inline_block *known = &inlines->blocks.items[*index - 1];
		if (known->image == image && known->address == address &&
		    known->instructions == instructions)
			return known;
	}
}

static uint64_t top_id(const struct tw_call_stack *stack)
{
	return stack->builder->stack.items[stack->top->level].id;
}

static bool begin_iteration(struct tw_inlines *inlines, const struct tw_call_stack *stack,
			    uint64_t bias, const struct tw_branch *branch)
{
	bool jumps = branch->kind == TW_BRANCH_JUMP || branch->kind == TW_BRANCH_TAKEN;
	if (!jumps || branch->to > branch->from || branch->to < stack->top->low)
		return true;
	if (!tw_vec_fill(&inlines->iterations, stack->frames.len))
		return false;
	inlines->iterations.items[stack->frames.len - 1] =
		(struct tw_iteration){ branch->to - bias, branch->from - bias,
				       ++inlines->iteration_count, top_id(stack),
				       stack->top->inlined };
	return true;
}

static bool contains(const struct tw_inlined *outer, const struct tw_inlined *copy)
{
	while (copy && copy != outer)
		copy = copy->parent;
	return copy != NULL;
}

// Where the compiler has moved the entry of an inlined call out of the loop around it, each
// iteration of that loop which reaches the copy is a call all the same.
static bool count_by_iterations(struct tw_inlines *inlines, struct tw_call_stack *stack,
				uint64_t address)
{
	if (inlines->iterations.len < stack->frames.len)
		return true;
	const struct tw_iteration *iteration = &inlines->iterations.items[stack->frames.len - 1];
	if (iteration->frame_id != top_id(stack) || address < iteration->low ||
	    address > iteration->high)
		return true;
	for (const struct tw_inlined *copy = stack->top->inlined; copy; copy = copy->parent) {
		size_t depth = stack->top->level + copy->depth;
		if (!(stack->builder->stack.items[depth].flags & TW_SPAN_CUT_START) ||
		    copy->entry >= iteration->low || contains(copy, iteration->copy))
			continue;
		uint64_t *counted = tw_map_insert(&inlines->counted_in, (uintptr_t)copy);
		if (!counted)
			return false;
		if (*counted != iteration->number)
			tw_builder_set_flags(stack->builder, depth, 0, TW_SPAN_CUT_START);
		*counted = iteration->number;
	}
	return true;
}

uint32_t tw_inlines_follow(struct tw_inlines *inlines, struct tw_call_stack *stack,
			   uint64_t address, const struct tw_branch *branch)
{
	struct tw_builder *builder = stack->builder;
	struct tw_code_info info = tw_stack_code_at(stack, address);
	uint32_t total = branch->instructions, done = 0;
	if (!info.image || info.kind != TW_CODE_FUNCTION || tw_stack_is_empty(stack) ||
	    stack->top->roles & (TW_ROLE_HIDDEN | TW_ROLE_RETURNED | TW_ROLE_PROVISIONAL))
		return total;
	uint64_t *ran = tw_map_insert(&inlines->instructions_in, (uintptr_t)info.image);
	const struct tw_inline_block *block =
		find_block(inlines, info.image, address - info.bias, total);
	if (!tw_builder_check(builder, ran && block))
		return total;
	*ran += total;
	struct tw_bounded_time start = builder->now;
	tw_time elapsed = TW_MAX(branch->time - start.time, 0);
	bool counted = start.min == start.max && branch->time_min == branch->time_max &&
		       elapsed == (tw_time)total * TW_TIME_SCALE;
	for (size_t i = 0; i < block->steps; i++) {
		const struct tw_inline_step *step = &inlines->steps.items[block->first_step + i];
		if (step->before) {
			tw_time time =
				start.time + (tw_time)((__int128)elapsed * step->before / total);
			struct tw_bounded_time when = { time, counted ? time : start.min,
							counted ? time : branch->time_max };
			tw_builder_advance(builder, when, counted, step->before - done);
			done = step->before;
		}
		if (step->copy || stack->top->inlined)
			tw_stack_inline(stack, info.image, step->copy, step->address);
		if (!builder->failed)
			tw_builder_check(builder,
					 count_by_iterations(inlines, stack, step->address));
	}
	if (!builder->failed)
		tw_builder_check(builder, begin_iteration(inlines, stack, info.bias, branch));
	return total - done;
}

void tw_inlines_advise(const struct tw_inlines *inlines)
{
	// The program itself always matters; a library, only where much of the time goes.
	uint64_t total = 0;
	bool any_debug_info = false;
	tw_map_each(slot, &inlines->instructions_in) {
		total += slot->value;
		any_debug_info |= tw_image_has_debug_info((struct tw_image *)slot->key);
	}
	tw_map_each(slot, &inlines->instructions_in) {
		struct tw_image *image = (struct tw_image *)slot->key;
		if ((slot->value >= total / 4 || (!any_debug_info && tw_image_entry(image))) &&
		    !tw_image_has_debug_info(image))
			tw_image_note_no_debug_info(image);
	}
}

void tw_inlines_free(struct tw_inlines *inlines)
{
	tw_map_free(&inlines->block_index);
	tw_map_free(&inlines->instructions_in);
	tw_map_free(&inlines->counted_in);
	tw_vec_free(&inlines->iterations);
	tw_vec_free(&inlines->blocks);
	tw_vec_free(&inlines->steps);
}
