#include "decoder/callstack/fibers.h"

#include <string.h>

// A fiber that is forgotten comes back like a trace that starts in mid-call.
enum { MAX_PARKED = 1024, MAX_PARKED_FRAMES = 1024, FRAMES_SEARCHED = 8 };

static uint16_t *count_of(struct tw_call_stack *stack, const tw_frame_list *fiber)
{
	return &stack->parked_at[tw_vec_last(fiber)->return_address % TW_COUNT(stack->parked_at)];
}

static tw_frame_list unpark(struct tw_call_stack *stack, size_t index)
{
	tw_frame_list *parked = stack->parked.items, fiber = parked[index];
	memmove(parked + index, parked + index + 1,
		(--stack->parked.len - index) * sizeof(*parked));
	--*count_of(stack, &fiber);
	return fiber;
}

// A fiber is recognised only by a return address. The dynamic loader leaves a stack with none.
static bool can_resume(const struct tw_frame *frames, size_t count)
{
	while (count && !frames[count - 1].return_address)
		count--;
	return count;
}

void tw_fibers_park(struct tw_call_stack *stack)
{
	if (stack->parked.len == MAX_PARKED) {
		tw_frame_list oldest = unpark(stack, 0);
		tw_vec_free(&oldest);
	}
	tw_frame_list fiber = { 0 };
	size_t count = TW_MIN(stack->frames.len - 1, MAX_PARKED_FRAMES);
	if (!can_resume(stack->top + 1 - count, count))
		count = 0;
	if (count && tw_vec_fill(&fiber, count) && tw_vec_push(&stack->parked, fiber)) {
		memcpy(fiber.items, stack->top + 1 - count, count * sizeof(*fiber.items));
		++*count_of(stack, &fiber);
	} else if (count) {
		tw_vec_free(&fiber);
		tw_builder_check(stack->builder, false);
	}
	tw_stack_pop(stack, 0);
	tw_stack_cut(stack);
}

// How many frames lie under the one that returns to the address; SIZE_MAX if none does.
static size_t frames_under(const tw_frame_list *fiber, uint64_t address, bool any_frame)
{
	size_t searched = any_frame ? TW_MIN(fiber->len, FRAMES_SEARCHED) : 1;
	for (size_t i = fiber->len; i > fiber->len - searched; i--)
		if (fiber->items[i - 1].return_address == address)
			return i - 1;
	return SIZE_MAX;
}

static bool same_callers(const tw_frame_list *a, const tw_frame_list *b)
{
	bool same = a->len == b->len;
	for (size_t i = 0; same && i < a->len; i++)
		same = a->items[i].return_address == b->items[i].return_address;
	return same;
}

bool tw_fibers_resume(struct tw_call_stack *stack, uint64_t address, bool any_frame)
{
	// Schedulers mostly take turns, so of several candidates the longest parked is likeliest.
	size_t chosen = 0, count = SIZE_MAX;
	for (; chosen < stack->parked.len; chosen++)
		if ((count = frames_under(&stack->parked.items[chosen], address, any_frame)) !=
		    SIZE_MAX)
			break;
	if (count == SIZE_MAX)
		return false;
	tw_frame_list fiber = unpark(stack, chosen);
	bool certain = count + 1 == fiber.len;
	for (size_t i = chosen; certain && i < stack->parked.len; i++)
		certain = frames_under(&stack->parked.items[i], address, false) == SIZE_MAX ||
			  same_callers(&stack->parked.items[i], &fiber);
	tw_fibers_park(stack);
	tw_stack_restore(stack, fiber.items, count, certain ? 0 : TW_SPAN_UNCERTAIN);
	tw_vec_free(&fiber);
	return true;
}

void tw_fibers_forget(struct tw_call_stack *stack)
{
	tw_vec_each(fiber, &stack->parked) {
		--*count_of(stack, fiber);
		tw_vec_free(fiber);
	}
	stack->parked.len = 0;
}
