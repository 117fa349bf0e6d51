#include "decoder/callstack/follow.h"

#include "decoder/callstack/fibers.h"
#include "decoder/callstack/plain.h"
#include "decoder/callstack/transfers.h"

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

bool tw_follower_begin(struct tw_follower *follower, const struct tw_time_range *range)
{
	tw_away_begin(&follower->away, range->track->thread);
	tw_fibers_forget(&follower->stack);
	follower->address = follower->by_return = 0;
	follower->inlines.laps.len = 0;
	return tw_builder_begin(follower->stack.builder, range);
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
	if (ran && !tw_frame_holds(stack->top, branch->from) && !tw_stack_is_empty(stack))
		tw_transfer_settle(stack, branch->from);
}

static void follow_branch(struct tw_follower *follower, const struct tw_branch *branch)
{
	struct tw_stack *stack = &follower->stack;
	if (!tw_frame_holds(stack->top, branch->from) || branch->kind == TW_BRANCH_RESUME) {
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
	if (stack->inlines && instructions)
		instructions =
			tw_inlines_follow(&follower->inlines, stack, follower->address, branch);
	tw_builder_advance(stack->builder, tw_moment_of(branch), tw_is_measured(branch),
			   instructions);

	if (branch->kind == TW_BRANCH_CALL)
		tw_transfer_call(stack, branch);
	else if (branch->kind == TW_BRANCH_RETURN)
		tw_transfer_return(stack, branch);
	else if (branch->kind > TW_BRANCH_NOT_TAKEN)
		tw_away_leave(&follower->away, stack, branch);
	else if (branch->kind != TW_BRANCH_NOT_TAKEN && tw_frame_is_left(stack->top, branch))
		tw_transfer_jump(stack, branch->from, branch->to,
				 branch->flags & TW_BRANCH_INDIRECT);
}

bool tw_follow(struct tw_follower *follower, const struct tw_branch_batch *batch)
{
	struct tw_stack *stack = &follower->stack;
	struct tw_builder *builder = stack->builder;
	stack->view = batch->view;
	builder->cycles_per_ns = batch->cycles_per_ns;
	tw_builder_seek(builder, batch->position);
	const struct tw_branch *next = batch->items, *end = next + batch->len;
	while (next < end && !builder->failed) {
		const struct tw_branch *first = next;
		if (!stack->inlines)
			next = tw_follow_plainly(stack, first, end);
		if (next == first)
			follow_branch(follower, next++);
		const struct tw_branch *last = next - 1;
		follower->address = last->kind < TW_BRANCH_TX_BEGIN ? last->to : last->from;
		follower->by_return = last->kind == TW_BRANCH_RETURN;
	}
	return !builder->failed;
}
