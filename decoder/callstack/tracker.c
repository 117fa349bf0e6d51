#include "decoder/callstack/tracker.h"

#include "decoder/callstack/context_switch.h"
#include "decoder/callstack/fast_path.h"
#include "decoder/callstack/fibers.h"
#include "decoder/callstack/generated.h"
#include "decoder/callstack/goroutines.h"
#include "decoder/callstack/kernel_flow.h"
#include "decoder/callstack/transfers.h"

#include <string.h>

void tw_tracker_init(struct tw_call_tracker *tracker, const struct tw_track_list *tracks,
		     struct tw_gap_matcher *matcher, struct tw_code_cache *cache, bool inlined,
		     struct tw_builder *builder)
{
	*tracker = (struct tw_call_tracker){ .kernel = { .origin = tracks->origin,
							 .timed = tracks->unit == TW_UNIT_NS } };
	tracker->kernel.gaps.matcher = matcher;
	tw_stack_init(&tracker->stack, cache, inlined, builder);
}

void tw_tracker_free(struct tw_call_tracker *tracker)
{
	tw_goroutines_forget(&tracker->stack);
	tw_stack_free(&tracker->stack);
	tw_vec_free(&tracker->kernel.transaction);
	tw_vec_free(&tracker->held);
	tw_inlines_free(&tracker->inlines);
}

void tw_tracker_begin(struct tw_call_tracker *tracker, const struct tw_thread *thread,
		      bool is_region)
{
	struct tw_gaps *gaps = &tracker->kernel.gaps;
	*gaps = (struct tw_gaps){ .matcher = gaps->matcher, .in_region = is_region };
	tw_kernel_entry_reset(&tracker->kernel, thread);
	tw_fibers_forget(&tracker->stack);
	tw_goroutines_forget(&tracker->stack);
	tracker->address = tracker->last.to = 0;
	tracker->by_return = tracker->is_holding = false;
	tracker->inlines.iterations.len = 0;
}

void tw_tracker_note_last_return(struct tw_call_tracker *tracker)
{
	if (tracker->stack.surveying && tracker->by_return && tw_stack_is_empty(&tracker->stack))
		tw_stack_infer_caller(&tracker->stack, tracker->address, true);
}

// Code has run outside the top frame's symbol since the last event.
static void enter_current_function(struct tw_call_tracker *tracker, const struct tw_branch *branch)
{
	struct tw_call_stack *stack = &tracker->stack;
	if (branch->kind == TW_BRANCH_GAP)
		tw_tracker_note_last_return(tracker);
	if (!(branch->instructions || branch->flags & TW_BRANCH_FOLLOWED) ||
	    tracker->kernel.cause == TW_ENTRY_GAP)
		return;
	if (tw_stack_is_empty(stack))
		tw_stack_infer_caller(stack, tracker->address, tracker->by_return);
	// An event that is no instruction names the one after the last that ran.
	bool ran = branch->kind <= TW_BRANCH_SYSCALL;
	if (ran && !tw_frame_holds(stack->top, branch->from) && !tw_stack_is_empty(stack))
		tw_transfer_fall_through(stack, branch->from);
}

static void follow_branch(struct tw_call_tracker *tracker, const struct tw_branch *branch)
{
	struct tw_call_stack *stack = &tracker->stack;
	if (!tw_frame_holds(stack->top, branch->from) || branch->kind == TW_BRANCH_RESUME) {
		if (tw_kernel_skip(&tracker->kernel, stack, branch, tracker->stub.inside) ||
		    tw_stubs_follow(&tracker->stub, &tracker->kernel, stack, branch))
			return;
		if (branch->kind == TW_BRANCH_RESUME) {
			tw_kernel_return(&tracker->kernel, stack, branch, tracker->end);
			return;
		}
		enter_current_function(tracker, branch);
		if (stack->builder->failed)
			return;
	}
	uint32_t instructions = branch->instructions;
	if (stack->inlines && instructions)
		instructions =
			tw_inlines_follow(&tracker->inlines, stack, tracker->address, branch);
	tw_builder_advance(stack->builder, tw_branch_time(branch), tw_is_measured(branch),
			   instructions);

	if (tw_is_kernel_address(branch->from) &&
	    tw_kernel_flow_transfer(stack, branch, tracker->end))
		return;
	if (branch->kind == TW_BRANCH_CALL)
		tw_transfer_call(stack, branch);
	else if (branch->kind == TW_BRANCH_RETURN)
		tw_transfer_return(stack, branch);
	else if (branch->kind > TW_BRANCH_NOT_TAKEN)
		tw_kernel_enter(&tracker->kernel, stack, branch);
	else if (branch->kind != TW_BRANCH_NOT_TAKEN && tw_frame_is_left(stack->top, branch))
		tw_transfer_jump(stack, branch->from, branch->to,
				 branch->flags & TW_BRANCH_INDIRECT);
}

// Copies branches to `held` from an index on, and makes that the batch. They may lie in it already.
static void hold(struct tw_call_tracker *tracker, size_t at, const struct tw_branch *branches,
		 size_t count)
{
	if (!tw_builder_check(tracker->stack.builder, tw_vec_reserve(&tracker->held, at + count)))
		return;
	memmove(tracker->held.items + at, branches, count * sizeof(*branches));
	tracker->held.len = at + count;
	tracker->next = tracker->held.items;
	tracker->end = tracker->held.items + tracker->held.len;
}

void tw_tracker_load(struct tw_call_tracker *tracker, const struct tw_branch_batch *batch)
{
	const struct tw_view *before = tracker->stack.view;
	tracker->stack.view = batch->view;
	if (before != batch->view && tracker->last.to)
		tw_generated_arrive(&tracker->stack, before, &tracker->last);
	tracker->stack.builder->cycles_per_ns = batch->cycles_per_ns;
	tw_builder_seek(tracker->stack.builder, batch->position);
	tracker->next = batch->items;
	tracker->end = batch->items + batch->len;
	if (tracker->is_holding)
		hold(tracker, tracker->held.len, batch->items, batch->len);
	tracker->is_holding = false;
}

static void note_last(struct tw_call_tracker *tracker, const struct tw_branch *last)
{
	tracker->address = last->kind < TW_BRANCH_TX_BEGIN ? last->to : last->from;
	tracker->by_return = last->kind == TW_BRANCH_RETURN;
}

// A survey can do without the frames that a context switch hides, as they soon return.
static bool needs_next_batch(const struct tw_call_tracker *tracker, const struct tw_branch *next)
{
	return tracker->kernel.cause == TW_ENTRY_TRACE_OFF && !tracker->stack.surveying &&
	       tw_context_switch_needs_more(next, tracker->end);
}

bool tw_tracker_run(struct tw_call_tracker *tracker)
{
	struct tw_call_stack *stack = &tracker->stack;
	const struct tw_branch *next = tracker->next, *end = tracker->end;
	while (next != end && tw_builder_wants_more(stack->builder)) {
		const struct tw_branch *first = next;
		if (!stack->inlines)
			next = tw_fast_path_run(stack, first, end);
		if (next == first && needs_next_batch(tracker, next)) {
			hold(tracker, 0, next, end - next);
			tracker->is_holding = true;
			tracker->next = tracker->end;
			tracker->last.to = 0;
			return tw_builder_wants_more(stack->builder);
		}
		if (next == first)
			follow_branch(tracker, next++);
		note_last(tracker, next - 1);
	}
	if (next != tracker->next)
		tracker->last = next[-1];
	tracker->next = next;
	return tw_builder_wants_more(stack->builder);
}

void tw_tracker_end(struct tw_call_tracker *tracker, tw_time last)
{
	for (size_t i = 0; tracker->is_holding && i < tracker->held.len; i++) {
		follow_branch(tracker, &tracker->held.items[i]);
		note_last(tracker, &tracker->held.items[i]);
	}
	tracker->is_holding = false;
	if (tracker->kernel.cause == TW_ENTRY_GAP)
		tw_builder_advance(tracker->stack.builder,
				   (struct tw_bounded_time){ last, last, last }, true, 0);
	tw_kernel_end(&tracker->kernel, tracker->stack.builder, last);
	tw_stubs_end(&tracker->stub, &tracker->stack);
	tw_goroutines_end(&tracker->stack);
	tw_stack_cut(&tracker->stack);
}
