#include "decoder/stack/follow.h"

#include "decoder/stack/books.h"
#include "decoder/stack/fibers.h"
#include "decoder/stack/transfers.h"

bool tw_follower_init(struct tw_follower *follower, struct tw_functions *functions, bool inlined,
		      struct tw_builder *builder, struct tw_error *err)
{
	return tw_stack_init(&follower->stack, functions, inlined, builder, err);
}

void tw_follower_free(struct tw_follower *follower)
{
	tw_stack_free(&follower->stack);
	tw_vec_free(&follower->away.transaction);
	tw_inlines_free(&follower->inlines);
}

bool tw_follower_begin(struct tw_follower *follower, const struct tw_stretch *stretch)
{
	tw_away_begin(&follower->away, stretch->track->thread);
	tw_fibers_forget(&follower->stack);
	follower->address = follower->by_return = 0;
	follower->inlines.laps.len = 0;
	return tw_builder_begin(follower->stack.builder, stretch);
}

bool tw_follower_end(struct tw_follower *follower, const struct tw_totals *totals)
{
	struct tw_builder *builder = follower->stack.builder;
	if (follower->away.absence == TW_AWAY_GAP)
		tw_builder_advance(builder,
				   (struct tw_moment){ totals->last, totals->last, totals->last },
				   true, 0);
	tw_stubs_end(&follower->stub, &follower->stack);
	tw_stack_cut(&follower->stack);
	return tw_builder_end(builder, totals);
}

static inline bool is_inside(const struct tw_frame *frame, uint64_t address)
{
	return address - frame->low < frame->size;
}

// Sets a frame's fields in place, as one built aside and then copied stalls store forwarding.
static inline void enter(struct tw_frame *frame, const struct tw_place *place)
{
	tw_frame_move(frame, place);
	frame->bias = place->bias;
	frame->function = place->function;
	frame->roles = place->kind == TW_PLACE_PLT ? TW_ROLE_PROVISIONAL : 0;
}

// Nearly all events are of the three plain kinds here. transfers.c would do the same, more slowly.
static inline bool call_plainly(struct tw_stack *stack, const struct tw_branch *branch)
{
	const struct tw_place *place = tw_place_at(&stack->places, stack->view, branch->to);
	struct tw_frame *caller = stack->top;
	size_t level = stack->builder->stack.len;
	if (!place->is_entry || place->kind > TW_PLACE_PLT ||
	    stack->frames.len == stack->frames.cap ||
	    !tw_books_open_quickly(stack->builder, place->function, branch->from - caller->bias))
		return false;
	struct tw_frame *frame = ++stack->top;
	stack->frames.len++;
	enter(frame, place);
	frame->return_address = branch->from + branch->len;
	frame->called = 0;
	frame->inlined = NULL;
	frame->level = level;
	caller->called |= tw_call_bit(frame->return_address);
	return true;
}

// Out of a PLT entry that was called, into one by a tail call, or to a function that needs no
// look at how the jump came about.
static inline bool jump_plainly(struct tw_stack *stack, const struct tw_branch *branch)
{
	struct tw_builder *builder = stack->builder;
	struct tw_frame *frame = stack->top;
	bool called = frame->roles == TW_ROLE_PROVISIONAL;
	if (!called && (frame->roles || frame->inlined))
		return false;
	bool direct = !(branch->flags & TW_BRANCH_INDIRECT);
	bool from_plt = !called &&
			tw_place_at(&stack->places, stack->view, frame->low)->kind == TW_PLACE_PLT;
	const struct tw_place *place = tw_place_at(&stack->places, stack->view, branch->to);
	if (place->kind == TW_PLACE_PLT && !called && !from_plt) {
		tw_frame_move(frame, place);
		return true;
	}
	if (!place->is_entry || place->kind != TW_PLACE_FUNCTION ||
	    place->function >= builder->books.len)
		return false;
	if (called) {
		tw_books_rename(builder, place->function);
	} else {
		uint64_t call_site = tw_vec_last(&builder->stack)->call_site;
		if (!(direct || from_plt) || place->function == frame->function ||
		    tw_order_is_full(builder->order) || !tw_books_close_quickly(builder, 0))
			return false;
		tw_books_open(builder, place->function, TW_SPAN_TAIL, call_site);
		frame->called = 0;
	}
	enter(frame, place);
	return true;
}

static inline bool return_plainly(struct tw_stack *stack, const struct tw_branch *branch)
{
	const struct tw_frame *frame = stack->top;
	if (frame->return_address != branch->to || frame->roles || frame->inlined ||
	    stack->parked.len || !tw_books_close_quickly(stack->builder, 0))
		return false;
	stack->frames.len--;
	stack->top--;
	return true;
}

// Code has run outside the top frame's symbol since the last event.
static void account_for(struct tw_follower *follower, const struct tw_branch *branch)
{
	struct tw_stack *stack = &follower->stack;
	if (!branch->instructions || follower->away.absence == TW_AWAY_GAP)
		return;
	if (tw_stack_is_empty(stack))
		tw_stack_reveal(stack, follower->address, follower->by_return);
	// An event that is no instruction names the one after the last that ran.
	bool ran = branch->kind <= TW_BRANCH_SYSCALL;
	if (ran && !is_inside(stack->top, branch->from) && !tw_stack_is_empty(stack))
		tw_transfer_settle(stack, branch->from);
}

static inline void follow_branch(struct tw_follower *follower, const struct tw_branch *branch,
				 bool inlines)
{
	struct tw_stack *stack = &follower->stack;
	if (__builtin_expect(!is_inside(stack->top, branch->from) |
				     (branch->kind == TW_BRANCH_RESUME),
			     false)) {
		if (tw_stubs_follow(&follower->stub, &follower->away, stack, branch))
			return;
		if (branch->kind == TW_BRANCH_RESUME) {
			tw_away_resume(&follower->away, stack, branch);
			return;
		}
		account_for(follower, branch);
		if (stack->builder->failed)
			return;
	}
	uint32_t instructions = branch->instructions;
	if (inlines && instructions)
		instructions =
			tw_inlines_follow(&follower->inlines, stack, follower->address, branch);
	tw_builder_advance(stack->builder, tw_moment_of(branch), tw_is_measured(branch),
			   instructions);

	if (branch->kind == TW_BRANCH_CALL) {
		if (!call_plainly(stack, branch))
			tw_transfer_call(stack, branch);
	} else if (branch->kind == TW_BRANCH_RETURN) {
		if (!return_plainly(stack, branch))
			tw_transfer_return(stack, branch);
	} else if (branch->kind <= TW_BRANCH_TAKEN) {
		bool indirect = branch->flags & TW_BRANCH_INDIRECT;
		bool leaves = !is_inside(stack->top, branch->to) ||
			      (indirect && branch->to == stack->top->low);
		if (leaves && !jump_plainly(stack, branch))
			tw_transfer_jump(stack, branch->from, branch->to, indirect);
	} else if (branch->kind != TW_BRANCH_NOT_TAKEN) {
		tw_away_leave(&follower->away, stack, branch);
	}
}

static inline void follow_all(struct tw_follower *follower, const struct tw_branch_batch *batch,
			      bool inlines)
{
	const struct tw_builder *builder = follower->stack.builder;
	const struct tw_branch *end = batch->items + batch->len;
	for (const struct tw_branch *branch = batch->items; branch < end && !builder->failed;
	     branch++) {
		follow_branch(follower, branch, inlines);
		follower->address = branch->kind < TW_BRANCH_TX_BEGIN ? branch->to : branch->from;
		follower->by_return = branch->kind == TW_BRANCH_RETURN;
	}
}

__attribute__((flatten)) bool tw_follow(struct tw_follower *follower,
					const struct tw_branch_batch *batch)
{
	struct tw_builder *builder = follower->stack.builder;
	follower->stack.view = batch->view;
	builder->cycles_per_ns = batch->cycles_per_ns;
	tw_builder_seek(builder, batch->position);
	if (follower->stack.inlines)
		follow_all(follower, batch, true);
	else
		follow_all(follower, batch, false);
	return !builder->failed;
}
