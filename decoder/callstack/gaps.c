#include "decoder/callstack/gaps.h"

#include <string.h>

// Ends the frames that the verdict ends. False if the stack does not hold its survivor.
static bool end_frames(struct tw_call_stack *stack, const struct tw_gap_verdict *verdict)
{
	const struct tw_frame *bottom = stack->frames.items, *frame = stack->top;
	for (size_t calls = 0; frame > bottom; frame--)
		if (tw_frame_is_call(frame) && calls++ >= verdict->ended &&
		    frame->function == verdict->survivor)
			break;
	if (frame == bottom)
		return false;
	while (frame < stack->top && frame[1].roles & TW_ROLE_ZONE)
		frame++;
	tw_stack_pop_to(stack, frame + 1 - bottom, TW_SPAN_CUT_END);
	tw_stack_cut_inlined(stack, verdict->survivor_address);
	return true;
}

// Whether a frame cannot end and begin again, whatever its callers do.
static bool runs_once(const struct tw_gaps *gaps, struct tw_call_stack *stack,
		      const struct tw_frame *frame)
{
	bool is_region = gaps->in_region && frame == &stack->frames.items[1] &&
			 !(stack->builder->stack.items[0].flags & TW_SPAN_CUT_START);
	unsigned reach = tw_reachable(&gaps->matcher->reachability, frame->function, 0);
	return !(reach & (TW_REACH_RETURN | TW_REACH_AGAIN)) || is_region ||
	       !strcmp(tw_function_name(stack->cache->functions, frame->function), "main");
}

// Whether a frame's call can be made only once by the call of its parent.
static bool is_called_once(const struct tw_gaps *gaps, const struct tw_frame *frame)
{
	struct tw_reachability *memo = &gaps->matcher->reachability;
	const struct tw_frame *parent = frame - 1;
	unsigned own = tw_reachable(memo, frame->function, 0);
	// An indirect jump leaves everything open. Then only recursion that was seen counts.
	return frame->return_address && (own == TW_REACH_ALL || !(own & TW_REACH_AGAIN)) &&
	       !tw_gap_matcher_is_ambiguous(gaps->matcher, frame->function) &&
	       !(tw_reachable(memo, parent->function, frame->return_address - parent->bias) &
		 TW_REACH_AGAIN);
}

static uint64_t id_of(const struct tw_call_stack *stack, const struct tw_frame *frame)
{
	const struct tw_builder *builder = stack->builder;
	return frame->level < builder->stack.len ? builder->stack.items[frame->level].id : 0;
}

static void add_provisional(const struct tw_gaps *gaps, struct tw_call_stack *stack,
			    struct tw_provisional_call call)
{
	if (gaps->provisional && call.id)
		tw_builder_check(stack->builder, tw_vec_push(gaps->provisional, call));
}

// Of the frames that live through the gap, flags those that cannot have been called again in it.
static void find_certain_calls(const struct tw_gaps *gaps, struct tw_call_stack *stack)
{
	struct tw_builder *builder = stack->builder;
	const struct tw_frame *bottom = stack->frames.items, *frame = stack->top;
	// Frames that have spanned an earlier gap were judged then.
	while (frame > bottom && (!tw_frame_is_call(frame) ||
				  !(builder->stack.items[frame->level].flags & TW_SPAN_HAS_GAP)))
		frame--;
	bool certain =
		frame > bottom && !(builder->stack.items[frame->level].flags & TW_SPAN_UNCERTAIN);
	struct tw_provisional_call call = { .other_id = certain ? id_of(stack, frame) : 0 };
	while (++frame <= stack->top) {
		if (!tw_frame_is_call(frame))
			continue;
		bool by_itself = runs_once(gaps, stack, frame);
		certain = by_itself || (certain && is_called_once(gaps, frame));
		call.id = id_of(stack, frame);
		call.function = frame->function;
		if (certain && !by_itself)
			add_provisional(gaps, stack, call);
		call = (struct tw_provisional_call){ .chained = !by_itself };
		if (certain)
			tw_builder_set_flags(builder, frame->level, TW_SPAN_RUNS_ONCE, 0);
	}
}

void tw_gap_begin(struct tw_gaps *gaps, struct tw_call_stack *stack, enum tw_gap cause,
		  bool continues)
{
	struct tw_builder *builder = stack->builder;
	if (continues) {
		tw_builder_close(builder, 0);
	} else if (stack->surveying) {
		tw_builder_check(builder, tw_gap_matcher_add(gaps->matcher, stack, false));
		stack->seen.len = 0;
	} else {
		size_t index = gaps->count++;
		const struct tw_gap_verdict *verdict =
			index < gaps->matcher->verdicts.len ? &gaps->matcher->verdicts.items[index]
							    : NULL;
		gaps->verdict =
			verdict && verdict->spanned && end_frames(stack, verdict) ? verdict : NULL;
		gaps->start = builder->now;
	}
	if (gaps->verdict && !builder->failed) {
		// This takes a search of the code, and sums do not depend on it.
		if (builder->order.pass != TW_PASS_SUMS)
			find_certain_calls(gaps, stack);
		tw_builder_open_gap(builder, TW_FUNCTION_GAP + cause);
		return;
	}
	gaps->in_region = false;
	tw_stack_cut(stack);
	tw_builder_open(builder, TW_FUNCTION_GAP + cause, 0, 0);
}

// The top frame has lived through the gap, and is now at `address`.
static void move_survivor(const struct tw_gaps *gaps, struct tw_call_stack *stack, uint64_t address)
{
	struct tw_builder *builder = stack->builder;
	struct tw_code_info info = tw_stack_code_at(stack, address);
	if (info.kind == TW_CODE_FUNCTION && info.function != stack->top->function) {
		// It made a tail call at some time in the gap.
		struct tw_bounded_time now = builder->now;
		bool measured = !builder->estimated;
		uint32_t flags = builder->stack.items[stack->top->level].flags & TW_SPAN_UNCERTAIN;
		tw_builder_advance(builder,
				   (struct tw_bounded_time){ now.time, gaps->start.min, now.max },
				   false, 0);
		uint64_t old_id = id_of(stack, stack->top);
		tw_stack_replace(stack, &info, flags);
		if (!flags)
			add_provisional(gaps, stack,
					(struct tw_provisional_call){ id_of(stack, stack->top),
								      UINT32_MAX, false, old_id });
		tw_builder_advance(builder, now, measured, 0);
	}
	tw_frame_move(stack->top, &info);
	stack->top->called = UINT64_MAX;
	tw_stack_restore_inlined(stack, address);
}

void tw_gap_end(struct tw_gaps *gaps, struct tw_call_stack *stack, const struct tw_code_info *info,
		bool after_exec)
{
	const struct tw_gap_verdict *verdict = gaps->verdict;
	gaps->verdict = NULL;
	tw_builder_close(stack->builder, 0);
	if (!verdict || stack->builder->failed) {
		tw_stack_cut(stack);
		if (!after_exec)
			stack->seen.len = 0; // a survey's cuts at a gap are no loss of the stack
		tw_stack_begin(stack, info);
		if (stack->surveying && tw_stack_is_empty(stack))
			tw_stack_infer_caller(stack, info->address, false);
		return;
	}
	if (verdict->survivor_address)
		move_survivor(gaps, stack, verdict->survivor_address);
	for (size_t i = verdict->entered.len; i-- > 0;)
		tw_stack_push_seen(stack, &verdict->entered.items[i]);
}
