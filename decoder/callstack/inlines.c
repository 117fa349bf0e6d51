#include "decoder/callstack/inlines.h"

#include "image/instruction.h"

static bool is_entry(const struct tw_inlined *copy, uint64_t address)
{
	while (copy && copy->entry != address)
		copy = copy->parent;
	return copy != NULL;
}

static bool find_steps(struct tw_inlines *inlines, struct tw_image *image, struct tw_run *run)
{
	unsigned bits = tw_image_is_32bit(image) ? 32 : 64;
	uint64_t address = run->address, end = 0;
	const struct tw_inlined *copy = NULL;
	run->first_step = inlines->steps.len;
	for (uint32_t before = 0; before < run->instructions; before++) {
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
	run->steps = inlines->steps.len - run->first_step;
	return true;
}

static const struct tw_run *find_run(struct tw_inlines *inlines, struct tw_image *image,
				     uint64_t address, uint32_t instructions)
{
	struct tw_run run = { .image = image, .address = address, .instructions = instructions };
	for (uint64_t key = address ^ (uintptr_t)image << 16 ^ (uint64_t)instructions << 48;;
	     key++) {
		uint64_t *index = tw_map_insert(&inlines->run_index, key);
		if (!index)
			return NULL;
		if (!*index) {
			if (!find_steps(inlines, image, &run) || !tw_vec_push(&inlines->runs, run))
				return NULL;
			*index = inlines->runs.len;
		}
		const struct tw_run *known = &inlines->runs.items[*index - 1];
		if (known->image == image && known->address == address &&
		    known->instructions == instructions)
			return known;
	}
}

static uint64_t top_id(const struct tw_stack *stack)
{
	return stack->builder->stack.items[stack->top->level].id;
}

static bool begin_lap(struct tw_inlines *inlines, const struct tw_stack *stack, uint64_t bias,
		      const struct tw_branch *branch)
{
	bool jumps = branch->kind == TW_BRANCH_JUMP || branch->kind == TW_BRANCH_TAKEN;
	if (!jumps || branch->to > branch->from || branch->to < stack->top->low)
		return true;
	if (!tw_vec_fill(&inlines->laps, stack->frames.len))
		return false;
	inlines->laps.items[stack->frames.len - 1] =
		(struct tw_lap){ branch->to - bias, branch->from - bias, ++inlines->lap_count,
				 top_id(stack), stack->top->inlined };
	return true;
}

static bool contains(const struct tw_inlined *outer, const struct tw_inlined *copy)
{
	while (copy && copy != outer)
		copy = copy->parent;
	return copy != NULL;
}

// Where the compiler has moved the entry of an inlined call out of the loop around it, each lap of
// that loop which reaches the copy is a call all the same.
static bool count_by_laps(struct tw_inlines *inlines, struct tw_stack *stack, uint64_t address)
{
	if (inlines->laps.len < stack->frames.len)
		return true;
	const struct tw_lap *lap = &inlines->laps.items[stack->frames.len - 1];
	if (lap->frame_id != top_id(stack) || address < lap->low || address > lap->high)
		return true;
	for (const struct tw_inlined *copy = stack->top->inlined; copy; copy = copy->parent) {
		uint32_t *flags =
			&stack->builder->stack.items[stack->top->level + copy->depth].flags;
		if (!(*flags & TW_SPAN_CUT_START) || copy->entry >= lap->low ||
		    contains(copy, lap->copy))
			continue;
		uint64_t *counted = tw_map_insert(&inlines->counted_in, (uintptr_t)copy);
		if (!counted)
			return false;
		if (*counted != lap->number)
			*flags &= ~TW_SPAN_CUT_START;
		*counted = lap->number;
	}
	return true;
}

uint32_t tw_inlines_follow(struct tw_inlines *inlines, struct tw_stack *stack, uint64_t address,
			   const struct tw_branch *branch)
{
	struct tw_builder *builder = stack->builder;
	struct tw_place place = tw_stack_place(stack, address);
	uint32_t total = branch->instructions, done = 0;
	if (!place.image || place.kind != TW_PLACE_FUNCTION || tw_stack_is_empty(stack) ||
	    stack->top->roles & (TW_ROLE_HIDDEN | TW_ROLE_RETURNED | TW_ROLE_PROVISIONAL))
		return total;
	uint64_t *ran = tw_map_insert(&inlines->instructions_in, (uintptr_t)place.image);
	const struct tw_run *run = find_run(inlines, place.image, address - place.bias, total);
	if (!ran || !run) {
		builder->failed = !tw_fail_memory(builder->err);
		return total;
	}
	*ran += total;
	struct tw_moment start = builder->now;
	tw_time elapsed = TW_MAX(branch->time - start.time, 0);
	bool counted = start.min == start.max && branch->time_min == branch->time_max &&
		       elapsed == (tw_time)total * TW_TIME_SCALE;
	for (size_t i = 0; i < run->steps; i++) {
		const struct tw_inline_step *step = &inlines->steps.items[run->first_step + i];
		if (step->before) {
			tw_time time =
				start.time + (tw_time)((__int128)elapsed * step->before / total);
			struct tw_moment moment = { time, counted ? time : start.min,
						    counted ? time : branch->time_max };
			tw_builder_advance(builder, moment, counted, step->before - done);
			done = step->before;
		}
		if (step->copy || stack->top->inlined)
			tw_stack_inline(stack, place.image, step->copy, step->address);
		if (!builder->failed && !count_by_laps(inlines, stack, step->address))
			builder->failed = !tw_fail_memory(builder->err);
	}
	if (!builder->failed && !begin_lap(inlines, stack, place.bias, branch))
		builder->failed = !tw_fail_memory(builder->err);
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
	tw_map_free(&inlines->run_index);
	tw_map_free(&inlines->instructions_in);
	tw_map_free(&inlines->counted_in);
	tw_vec_free(&inlines->laps);
	tw_vec_free(&inlines->runs);
	tw_vec_free(&inlines->steps);
}
