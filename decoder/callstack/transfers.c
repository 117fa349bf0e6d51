#include "decoder/callstack/transfers.h"

#include "decoder/callstack/fibers.h"
#include "image/elf/unwind.h"

enum {
	MOST_HIDDEN =
		16, // in a row; code that calls into itself and never returns would pile them up
	// A search goes on for this many frames after the first that might do, and then settles.
	SEARCH_BEYOND = 4096,
};

static void push_hidden(struct tw_stack *stack, const struct tw_place *place,
			uint64_t return_address, uint32_t roles)
{
	size_t hidden = 0;
	while (hidden < MOST_HIDDEN && (stack->top - hidden)->roles & TW_ROLE_HIDDEN)
		hidden++;
	if (hidden == MOST_HIDDEN)
		tw_stack_pop(stack, 0);
	struct tw_frame frame = tw_frame_for(place, return_address, TW_ROLE_HIDDEN | roles);
	frame.function = stack->top->function;
	frame.bias = stack->top->bias;
	tw_stack_push(stack, frame, 0, 0);
}

static void begin_zone(struct tw_stack *stack, uint32_t zone, uint64_t call_site)
{
	// A zone may outlast an inlined function that it begins in, so it cannot lie inside one.
	if (stack->top->inlined)
		tw_stack_inline(stack, NULL, NULL, 0);
	struct tw_frame frame = *stack->top;
	frame.return_address = 0;
	frame.roles = TW_ROLE_ZONE;
	frame.zone = zone;
	tw_stack_push(stack, frame, 0, call_site);
}

static void end_zone(struct tw_stack *stack, uint32_t zone)
{
	if (!tw_builder_open_count(stack->builder, zone))
		return;
	for (const struct tw_frame *frame = stack->top; frame->roles & TW_ROLE_ZONE; frame--) {
		if (frame->zone == zone) {
			tw_stack_pop_to(stack, frame - stack->frames.items, 0);
			return;
		}
	}
}

void tw_transfer_call(struct tw_stack *stack, const struct tw_branch *branch)
{
	struct tw_place place = tw_stack_place(stack, branch->to);
	uint64_t next = branch->from + branch->len, site = branch->from - stack->top->bias;
	// A call of the next instruction only asks for its address.
	if (branch->to == next && !place.is_entry)
		return;
	// A gap follows, and names the cause.
	if (!place.image)
		return;
	stack->top->called |= tw_call_bit(next);
	if (place.kind == TW_PLACE_ZONE_BEGIN)
		begin_zone(stack, place.function, site);
	else if (place.kind == TW_PLACE_ZONE_END)
		end_zone(stack, place.function);

	bool inner = !place.is_entry && !place.guessed && branch->from - place.low < place.size;
	if (inner || place.kind == TW_PLACE_ZONE_BEGIN || place.kind == TW_PLACE_ZONE_END) {
		push_hidden(stack, &place, next,
			    inner && tw_place_writes_top(&place) ? TW_ROLE_JUMPS : 0);
		return;
	}
	bool passing = place.kind == TW_PLACE_PLT || place.kind == TW_PLACE_THUNK;
	tw_stack_push(stack, tw_frame_for(&place, next, passing ? TW_ROLE_PROVISIONAL : 0),
		      place.guessed && !place.is_entry ? TW_SPAN_UNCERTAIN : 0, site);
}

static bool is_on_stack(const struct tw_stack *stack, const struct tw_place *place)
{
	return tw_builder_open_count(stack->builder, place->function) > 0;
}

static void unwind_to(struct tw_stack *stack, const struct tw_frame *frame,
		      const struct tw_place *place, bool certain)
{
	tw_stack_pop_to(stack, frame + 1 - stack->frames.items,
			TW_SPAN_UNWOUND | (certain ? 0 : TW_SPAN_UNCERTAIN));
	tw_frame_move(stack->top, place);
}

// Finds the frame whose running call returns to a place or, for a landing pad, throws to it.
static bool unwind_by_call_site(struct tw_stack *stack, const struct tw_place *place, bool thrown)
{
	bool orphan = place->kind == TW_PLACE_ORPHAN;
	if (!orphan && !is_on_stack(stack, place))
		return false;
	size_t beyond = 0;
	for (const struct tw_frame *callee = stack->top;
	     callee > stack->frames.items + 1 && beyond < SEARCH_BEYOND; callee--) {
		bool candidate = orphan || callee[-1].function == place->function;
		beyond += candidate || beyond;
		if (!candidate || !callee->return_address)
			continue;
		uint64_t lands = callee->return_address;
		if (thrown)
			lands = tw_image_landing_pad_for(place->image, lands - place->bias) +
				place->bias;
		if (lands == place->address) {
			unwind_to(stack, callee - 1, place, true);
			return true;
		}
	}
	return false;
}

// A longjmp lands where setjmp returned, so in a frame that has made the call before that address.
static bool unwind_by_function(struct tw_stack *stack, const struct tw_place *place)
{
	uint32_t open = tw_builder_open_count(stack->builder, place->function);
	const struct tw_frame *innermost = NULL, *caller = NULL;
	size_t callers = 0, beyond = 0;
	for (const struct tw_frame *frame = stack->top;
	     open && frame > stack->frames.items && beyond < SEARCH_BEYOND && callers < 2;
	     frame--) {
		beyond += innermost != NULL;
		if (frame->function != place->function || frame->roles & TW_ROLE_HIDDEN)
			continue;
		open -= !(frame->roles & TW_ROLE_ZONE);
		innermost = innermost ? innermost : frame;
		if (frame->called & tw_call_bit(place->address) && !callers++)
			caller = frame;
	}
	if (!innermost)
		return false;
	bool alone = tw_builder_open_count(stack->builder, place->function) == 1;
	unwind_to(stack, caller ? caller : innermost, place, alone || (callers == 1 && !open));
	return true;
}

static bool is_landing_pad(const struct tw_place *place)
{
	return place->image && tw_image_is_landing_pad(place->image, place->address - place->bias);
}

// Unwinds to the frame that control has reached, if it is on this stack.
static bool unwind(struct tw_stack *stack, const struct tw_place *place)
{
	return unwind_by_call_site(stack, place, is_landing_pad(place)) ||
	       unwind_by_function(stack, place);
}

// Control has left for a frame that this stack does not hold.
static void leave_stack(struct tw_stack *stack, const struct tw_place *place, bool switched)
{
	if (tw_fibers_resume(stack, place->address, true))
		return;
	if (!switched && !tw_stack_is_empty(stack) &&
	    stack->frames.items[1].roles & TW_ROLE_REVEALED)
		tw_stack_pop_to(stack, 1, TW_SPAN_UNWOUND);
	else
		tw_fibers_park(stack);
}

void tw_transfer_land(struct tw_stack *stack, const struct tw_place *place)
{
	if (!unwind(stack, place))
		leave_stack(stack, place, false);
}

static enum tw_habit habit_at(struct tw_stack *stack, uint64_t address)
{
	struct tw_place place = tw_stack_place(stack, address);
	return tw_place_habit(&stack->places, &place);
}

// Deals with a transfer out of a function that switches stacks, if it leads to another fiber.
static bool switch_fiber(struct tw_stack *stack, const struct tw_place *place)
{
	if (!place->is_entry || place->address == stack->top->return_address)
		return tw_fibers_resume(stack, place->address, false);
	tw_fibers_park(stack);
	tw_stack_push(stack, tw_frame_for(place, 0, 0), 0, 0);
	return true;
}

static bool is_signal_return(const struct tw_place *place)
{
	return place->image &&
	       tw_image_is_signal_return(place->image, place->address - place->bias);
}

// The handler's span goes on until the sigreturn, so that the trampoline needs none.
static void return_from_handler(struct tw_stack *stack, const struct tw_place *place)
{
	struct tw_builder *builder = stack->builder;
	stack->top->roles |= TW_ROLE_SIGNAL | TW_ROLE_RETURNED;
	tw_frame_move(stack->top, place);
	if (stack->top->inlined)
		tw_stack_inline(stack, NULL, NULL, 0);
	if (stack->top->level < builder->stack.len)
		builder->stack.items[stack->top->level].flags |= TW_SPAN_SIGNAL;
}

static void return_elsewhere(struct tw_stack *stack, uint64_t from, uint64_t to)
{
	struct tw_place place = tw_stack_place(stack, to);
	uint64_t expected = stack->top->return_address;
	if (!expected && is_signal_return(&place)) {
		return_from_handler(stack, &place);
		return;
	}
	enum tw_habit habit = habit_at(stack, from);
	if (habit == TW_HABIT_SWITCHES && switch_fiber(stack, &place))
		return;
	if (to == expected)
		tw_stack_pop(stack, 0);
	else if (place.is_entry && !place.guessed)
		tw_transfer_jump(stack, from, to, true);
	else if (!expected && stack->frames.len == 2)
		tw_stack_pop_to(stack, 1, 0);
	else if (!unwind(stack, &place))
		leave_stack(stack, &place, habit != TW_HABIT_LOADS_SP);
}

void tw_transfer_return(struct tw_stack *stack, const struct tw_branch *branch)
{
	while (stack->top->roles & TW_ROLE_HIDDEN) {
		bool matches = stack->top->return_address == branch->to;
		bool jumps = stack->top->roles & TW_ROLE_JUMPS;
		tw_stack_pop(stack, 0);
		if (matches)
			return;
		if (jumps) {
			tw_transfer_jump(stack, branch->from, branch->to, true);
			return;
		}
	}
	tw_stack_pop_to_call(stack);
	// Fibers that switch at the same site return to the same address.
	if (branch->to == stack->top->return_address &&
	    (!stack->parked.len || habit_at(stack, branch->from) != TW_HABIT_SWITCHES))
		tw_stack_pop(stack, 0);
	else if (!tw_stack_is_empty(stack))
		return_elsewhere(stack, branch->from, branch->to);
}

// Deals with an indirect jump that is no tail call: a longjmp, an exception, a return or a switch.
static bool jump_far(struct tw_stack *stack, uint64_t from, const struct tw_place *place)
{
	if (stack->top->roles & (TW_ROLE_PROVISIONAL | TW_ROLE_RESOLVER | TW_ROLE_UNBOUND))
		return false;
	enum tw_habit habit = habit_at(stack, from);
	if (habit == TW_HABIT_SWITCHES && switch_fiber(stack, place))
		return true;
	if (place->address == stack->top->return_address) {
		tw_stack_pop(stack, 0);
		return true;
	}
	if (place->is_entry)
		return false;
	if (unwind(stack, place))
		return true;
	if (habit == TW_HABIT_KEEPS_STACK && !is_landing_pad(place))
		return false;
	leave_stack(stack, place, habit == TW_HABIT_SWITCHES);
	return true;
}

void tw_transfer_jump(struct tw_stack *stack, uint64_t from, uint64_t to, bool indirect)
{
	struct tw_place place = tw_stack_place(stack, to);
	if (!place.image || place.kind == TW_PLACE_STUB)
		return;
	bool in_function = place.kind == TW_PLACE_FUNCTION;
	bool stays = in_function && place.function == stack->top->function &&
		     !(indirect && place.is_entry);
	bool may_land = in_function || (place.kind == TW_PLACE_ORPHAN && is_landing_pad(&place));
	if (!stays && indirect && may_land && jump_far(stack, from, &place))
		return;
	if (!stays && in_function) {
		tw_stack_replace(stack, &place, 0);
		return;
	}
	// Only an entry that is not bound yet leads to more of the PLT.
	struct tw_place origin = place.kind == TW_PLACE_PLT ? tw_stack_place(stack, from) : place;
	if (place.kind == TW_PLACE_PLT && origin.kind == TW_PLACE_PLT &&
	    origin.image == place.image)
		stack->top->roles |= TW_ROLE_UNBOUND;
	tw_frame_move(stack->top, &place);
}

void tw_transfer_settle(struct tw_stack *stack, uint64_t address)
{
	struct tw_place place = tw_stack_place(stack, address);
	if (place.kind != TW_PLACE_FUNCTION || place.function == stack->top->function ||
	    stack->top->roles & TW_ROLE_RETURNED)
		tw_frame_move(stack->top, &place);
	else // It ran off the end of one function into the next, at a time that no branch marks.
		tw_stack_replace(stack, &place, TW_SPAN_START_ESTIMATED);
}
