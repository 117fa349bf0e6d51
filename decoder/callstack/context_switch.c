#include "decoder/callstack/context_switch.h"

#include "decoder/callstack/kernel_code.h"

#include <string.h>

enum { MAX_LOOKAHEAD = 4096, MAX_OPEN_CALLS = 128 };

static bool is_scheduler(struct tw_call_stack *stack, uint32_t function)
{
	return !strcmp(tw_function_name(stack->cache->functions, function), TW_KERNEL_SCHEDULER);
}

// Whether a frame lies above the innermost entry of the kernel.
static bool is_above_entry(const struct tw_frame *frame, const struct tw_frame *top)
{
	return top - frame < TW_KERNEL_MAX_FRAMES && tw_is_kernel_address(frame->low) &&
	       !tw_frame_is_kernel_entry(frame);
}

static const struct tw_frame *find_scheduler(struct tw_call_stack *stack)
{
	for (const struct tw_frame *frame = stack->top; is_above_entry(frame, stack->top); frame--)
		if (tw_frame_is_call(frame) && is_scheduler(stack, frame->function))
			return frame;
	return NULL;
}

static const struct tw_frame *find_function(const struct tw_frame *top, uint32_t function)
{
	for (const struct tw_frame *frame = top; is_above_entry(frame, top); frame--)
		if (tw_frame_is_call(frame) && frame->function == function)
			return frame;
	return NULL;
}

// Whether the trace goes straight on in the kernel after an event.
static bool stays_in_kernel(const struct tw_branch *branch)
{
	if (branch->kind == TW_BRANCH_RESUME)
		return tw_is_kernel_address(branch->to);
	return branch->kind <= TW_BRANCH_NOT_TAKEN || branch->flags & TW_BRANCH_FOLLOWED;
}

// The next return whose call is not after `branch`; null if none comes before the flow breaks.
static const struct tw_branch *next_outward_return(struct tw_call_stack *stack,
						   const struct tw_branch *branch,
						   const struct tw_branch *end)
{
	uint64_t open[MAX_OPEN_CALLS];
	size_t depth = 0, interrupts = 0;
	while (++branch < end && stays_in_kernel(branch) && depth < MAX_OPEN_CALLS) {
		interrupts += branch->kind == TW_BRANCH_INTERRUPT;
		if (branch->kind == TW_BRANCH_SYSCALL && !interrupts--)
			return NULL;
		if (interrupts)
			continue;
		if (branch->kind == TW_BRANCH_CALL)
			open[depth++] = branch->from + branch->len;
		if (branch->kind != TW_BRANCH_RETURN)
			continue;
		size_t call = depth;
		while (call && open[call - 1] != branch->to)
			call--;
		// A return to a function's start is the jump of a retpoline.
		if (call)
			depth = call - 1;
		else if (!tw_stack_code_at(stack, branch->to).is_entry)
			return branch;
	}
	return NULL;
}

// Follows the returns from the target of `branch` outward, until one reaches `top` or a frame below
// it. Returns that frame, or null.
static const struct tw_frame *find_untraced_calls(struct tw_call_stack *stack,
						  const struct tw_frame *top,
						  const struct tw_branch *branch,
						  const struct tw_branch *end,
						  struct tw_untraced_calls *calls)
{
	end = branch + TW_MIN(end - branch, MAX_LOOKAHEAD);
	while (branch && calls->count < TW_COUNT(calls->frames)) {
		uint64_t address = branch->to;
		uint32_t function = tw_stack_code_at(stack, address).function;
		const struct tw_frame *known = find_function(top, function);
		calls->switched |= is_scheduler(stack, function);
		if (known)
			return known;
		branch = next_outward_return(stack, branch, end);
		calls->frames[calls->count++] =
			(struct tw_seen_frame){ address, branch ? branch->to : 0, function, false };
	}
	return NULL;
}

bool tw_context_switch_needs_more(const struct tw_branch *resume, const struct tw_branch *end)
{
	if (end - resume >= MAX_LOOKAHEAD)
		return false;
	const struct tw_branch *branch = resume;
	while (branch < end && stays_in_kernel(branch))
		branch++;
	return branch == end;
}

void tw_context_switch_out(struct tw_call_stack *stack, const struct tw_branch *resume,
			   const struct tw_branch *end, struct tw_untraced_calls *out)
{
	const struct tw_frame *scheduler = find_scheduler(stack);
	out->count = 0;
	out->switched = scheduler;
	const struct tw_frame *survivor =
		find_untraced_calls(stack, scheduler ? scheduler : stack->top, resume, end, out);
	if (!survivor)
		survivor = scheduler;
	if (survivor)
		tw_stack_pop_to(stack, survivor + 1 - stack->frames.items, TW_SPAN_CUT_END);
	else
		tw_stack_cut(stack);
}

static void open_untraced_calls(struct tw_call_stack *stack, uint64_t address,
				const struct tw_untraced_calls *calls)
{
	uint64_t site = calls->count ? calls->frames[calls->count - 1].return_address : address;
	if (site) {
		struct tw_code_info info = tw_stack_code_at(stack, site);
		if (info.function == stack->top->function)
			tw_frame_move(stack->top, &info);
	}
	for (size_t i = calls->count; i-- > 0;) {
		tw_stack_push_seen(stack, &calls->frames[i]);
		if (calls->frames[i].return_address)
			continue;
		// Frames may be missing below it.
		stack->top->roles |= TW_ROLE_UNTRACED_CALL;
		tw_builder_set_flags(stack->builder, stack->top->level, TW_SPAN_UNCERTAIN, 0);
	}
}

void tw_context_switch_in(struct tw_call_stack *stack, const struct tw_branch *resume,
			  const struct tw_untraced_calls *calls)
{
	if (tw_stack_is_empty(stack))
		tw_stack_cut(stack); // so that inferred callers leave out the time before
	else
		open_untraced_calls(stack, resume->to, calls);
}

bool tw_context_switch_return(struct tw_call_stack *stack, const struct tw_branch *branch,
			      const struct tw_branch *end)
{
	const struct tw_frame *frame = stack->top;
	while (frame->roles & TW_ROLE_HIDDEN && frame->return_address != branch->to)
		frame--;
	if (!(frame->roles & TW_ROLE_UNTRACED_CALL) || tw_stack_code_at(stack, branch->to).is_entry)
		return false;
	if (tw_frame_holds(frame - 1, branch->to))
		tw_builder_set_flags(stack->builder, frame->level, 0, TW_SPAN_UNCERTAIN);
	tw_stack_pop_to(stack, frame - stack->frames.items, 0);
	struct tw_untraced_calls calls = { 0 };
	const struct tw_frame *caller = find_untraced_calls(stack, stack->top, branch, end, &calls);
	if (caller)
		tw_stack_pop_to(stack, caller + 1 - stack->frames.items, TW_SPAN_CUT_END);
	open_untraced_calls(stack, branch->to, &calls);
	return true;
}

void tw_context_switch_to_new_thread(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	// A CPU's trace is cut into threads by time, so a little before or after this return.
	const struct tw_frame *scheduler = find_scheduler(stack);
	bool is_old_thread = scheduler && scheduler > stack->frames.items + 1;
	if (is_old_thread) {
		tw_stack_pop_to(stack, scheduler + 1 - stack->frames.items, 0);
		struct tw_frame start = tw_frame_for(info, 0, TW_ROLE_HIDDEN);
		tw_stack_push(stack, start, 0, 0);
	} else {
		tw_stack_cut(stack);
		tw_stack_infer_caller(stack, info->address, false);
	}
}
