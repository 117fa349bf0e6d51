#include "decoder/callstack/tracker.h"

#include "decoder/callstack/fast_path.h"
#include "decoder/callstack/fibers.h"
#include "decoder/callstack/generated.h"
#include "decoder/callstack/goroutines.h"
#include "decoder/callstack/transfers.h"

void tw_tracker_init(struct tw_call_tracker *tracker, const struct tw_track_list *tracks,
		     struct tw_gap_matcher *matcher, bool inlined, struct tw_builder *builder)
{
	*tracker = (struct tw_call_tracker){ .kernel = { .origin = tracks->origin,
							 .timed = tracks->unit == TW_UNIT_NS } };
	tracker->kernel.gaps.matcher = matcher;
	tw_stack_init(&tracker->stack, matcher->reachability.functions, inlined, builder);
}

void tw_tracker_free(struct tw_call_tracker *tracker)
{
	tw_goroutines_forget(&tracker->stack);
	tw_stack_free(&tracker->stack);
	tw_vec_free(&tracker->kernel.transaction);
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
	tracker->by_return = false;
	tracker->inlines.iterations.len = 0;
}

void tw_tracker_end(struct tw_call_tracker *tracker, tw_time last)
{
	if (tracker->kernel.cause == TW_ENTRY_GAP)
		tw_builder_advance(tracker->stack.builder,
				   (struct tw_bounded_time){ last, last, last }, true, 0);
	tw_kernel_end(&tracker->kernel, tracker->stack.builder, last);
	tw_stubs_end(&tracker->stub, &tracker->stack);
	tw_goroutines_end(&tracker->stack);
	tw_stack_cut(&tracker->stack);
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
	if (!branch->instructions || tracker->kernel.cause == TW_ENTRY_GAP)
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
		if (tw_stubs_follow(&tracker->stub, &tracker->kernel, stack, branch))
			return;
		if (branch->kind == TW_BRANCH_RESUME) {
			tw_kernel_return(&tracker->kernel, stack, branch);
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
}

bool tw_tracker_run(struct tw_call_tracker *tracker)
{
	struct tw_call_stack *stack = &tracker->stack;
	const struct tw_branch *next = tracker->next, *end = tracker->end;
	while (next != end && tw_builder_wants_more(stack->builder)) {
		const struct tw_branch *first = next;
		if (!stack->inlines)
			next = tw_fast_path_run(stack, first, end);
		if (next == first)
			follow_branch(tracker, next++);
		const struct tw_branch *last = next - 1;
		tracker->address = last->kind < TW_BRANCH_TX_BEGIN ? last->to : last->from;
		tracker->by_return = last->kind == TW_BRANCH_RETURN;
	}
	if (next != tracker->next)
		tracker->last = next[-1];
	tracker->next = next;
	return tw_builder_wants_more(stack->builder);
}
