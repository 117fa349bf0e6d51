#include "decoder/callstack/goroutines.h"

#include <string.h>

enum { MAX_PARKED = 1024, MAX_PARKED_FRAMES = 256, MAX_SYSTEM_FRAMES = 16 };

static enum tw_runtime_part part_of(struct tw_call_stack *stack, const struct tw_frame *frame)
{
	return tw_stack_code_at(stack, frame->low).part;
}

// What the thread has done since it left a goroutine's stack for its own.
struct system_visit {
	size_t first;   // the index of the frame by which it left; 0 if that is not on the stack
	size_t stopped; // likewise, of the call that tells where the goroutine stopped
	unsigned parts; // a bit for each tw_runtime_part from there up
};

static struct system_visit find_visit(struct tw_call_stack *stack)
{
	struct system_visit visit = { 0 };
	const struct tw_frame *frames = stack->frames.items;
	for (size_t i = stack->frames.len - 1;
	     i && !visit.first && stack->frames.len - i <= MAX_SYSTEM_FRAMES; i--) {
		enum tw_runtime_part part = part_of(stack, &frames[i]);
		visit.parts |= 1u << part;
		if (part == TW_GO_MCALL || part == TW_GO_MORESTACK)
			visit.first = visit.stopped = i;
	}
	// asyncPreempt calls asyncPreempt2, perhaps through a wrapper, and that calls mcall.
	for (size_t i = visit.first; i > 1 && visit.first - i < 3; i--)
		if (part_of(stack, &frames[i - 1]) == TW_GO_PREEMPT)
			visit.stopped = i - 1;
	return visit;
}

static bool starts_with(const tw_addresses *stack, const tw_addresses *start)
{
	return stack->len >= start->len &&
	       !memcmp(stack->items, start->items, start->len * sizeof(*start->items));
}

static void unpark(struct tw_goroutines *goroutines, struct tw_parked_goroutines *parked)
{
	if (--parked->count)
		return;
	tw_vec_free(&parked->returns);
	memmove(parked, parked + 1, (tw_vec_last(&goroutines->parked) - parked) * sizeof(*parked));
	goroutines->parked.len--;
}

// Takes ownership of `returns`.
static void park(struct tw_call_stack *stack, tw_addresses returns)
{
	struct tw_goroutines *goroutines = &stack->goroutines;
	tw_vec_each(parked, &goroutines->parked) {
		if (parked->returns.len == returns.len && starts_with(&parked->returns, &returns)) {
			parked->count++;
			tw_vec_free(&returns);
			return;
		}
	}
	if (goroutines->parked.len == MAX_PARKED) {
		goroutines->parked.items->count = 1;
		unpark(goroutines, goroutines->parked.items);
	}
	if (!tw_builder_check(
		    stack->builder,
		    tw_vec_push(&goroutines->parked, (struct tw_parked_goroutines){ returns, 1 })))
		tw_vec_free(&returns);
}

// Adds the callers on which all parked stacks agree that begin as the running goroutine's did.
static void recall_callers(struct tw_call_stack *stack, tw_addresses *out)
{
	struct tw_goroutines *goroutines = &stack->goroutines;
	struct tw_parked_goroutines *longest = NULL;
	size_t known = goroutines->returns.len, agreed = SIZE_MAX;
	tw_vec_each(parked, &goroutines->parked) {
		if (!known || !starts_with(&parked->returns, &goroutines->returns))
			continue;
		size_t same = known,
		       both = longest ? TW_MIN(parked->returns.len, longest->returns.len) : 0;
		while (same < both && parked->returns.items[same] == longest->returns.items[same])
			same++;
		agreed = same < both ? TW_MIN(agreed, same) : agreed;
		longest = longest && longest->returns.len >= parked->returns.len ? longest : parked;
	}
	if (!longest)
		return;
	for (size_t i = known; i < TW_MIN(agreed, longest->returns.len); i++)
		tw_builder_check(stack->builder, tw_vec_push(out, longest->returns.items[i]));
	unpark(goroutines, longest);
}

// Ends all frames, of which the first `count` are the goroutine's, and gives the stack that they
// and their callers make, after any addresses that `returns` has already.
static void end_frames(struct tw_call_stack *stack, size_t count, tw_addresses *returns)
{
	for (size_t i = count - 1; i > 0 && returns->len < MAX_PARKED_FRAMES; i--)
		if (stack->frames.items[i].return_address)
			tw_builder_check(
				stack->builder,
				tw_vec_push(returns, stack->frames.items[i].return_address));
	size_t seen = returns->len;
	if (!stack->surveying)
		recall_callers(stack, returns);
	tw_stack_pop_to(stack, 1, TW_SPAN_CUT_END);
	for (size_t i = seen; i < returns->len && !stack->builder->failed; i++) {
		tw_stack_infer_caller(stack, returns->items[i], true);
		tw_stack_pop_to(stack, 1, TW_SPAN_CUT_END | TW_SPAN_UNCERTAIN);
	}
	returns->len = TW_MIN(returns->len, MAX_PARKED_FRAMES);
	tw_stack_cut(stack);
}

// `stopped_at` is where the goroutine will resume, unless its top frame tells that.
static void switch_out(struct tw_call_stack *stack, size_t count, uint64_t stopped_at, bool exited)
{
	tw_addresses returns = { 0 };
	tw_builder_check(stack->builder, !stopped_at || tw_vec_push(&returns, stopped_at));
	end_frames(stack, count, &returns);
	if (returns.len && !exited)
		park(stack, returns);
	else
		tw_vec_free(&returns);
}

// The calls on the system stack never return, so they end here, and are not cut.
static void leave_system_stack(struct tw_call_stack *stack, struct system_visit visit)
{
	if (!visit.first) {
		tw_stack_pop_to(stack, 1, 0);
		tw_stack_cut(stack);
		return;
	}
	uint64_t stopped_at = stack->frames.items[visit.stopped].return_address;
	tw_stack_pop_to(stack, visit.first, 0);
	switch_out(stack, visit.stopped, stopped_at, visit.parts & 1u << TW_GO_EXITED);
}

// The stack is empty, and a goroutine goes on at `address`.
static void resume_at(struct tw_call_stack *stack, uint64_t address)
{
	stack->goroutines.returns.len = 0;
	tw_builder_check(stack->builder, tw_vec_push(&stack->goroutines.returns, address));
	tw_stack_infer_caller(stack, address, false);
}

bool tw_goroutines_call(struct tw_call_stack *stack, const struct tw_code_info *info,
			uint64_t return_address)
{
	if (info->part != TW_GO_SCHEDULE && info->part != TW_GO_STOPM)
		return false;
	struct system_visit visit = find_visit(stack);
	// One that was preempted is often the next to run, unless the thread goes to sleep.
	if (!visit.first || (info->part == TW_GO_SCHEDULE && visit.parts & 1u << TW_GO_YIELD))
		return false;
	leave_system_stack(stack, visit);
	tw_stack_push(stack, tw_frame_for(info, return_address, TW_ROLE_INFERRED), 0, 0);
	return true;
}

static bool is_parked_at(const struct tw_call_stack *stack, uint64_t address)
{
	tw_vec_each(parked, &stack->goroutines.parked)
		if (parked->returns.items[0] == address)
			return true;
	return false;
}

bool tw_goroutines_jump(struct tw_call_stack *stack, uint64_t from, const struct tw_code_info *info)
{
	if (tw_stack_code_at(stack, from).part != TW_GO_GOGO)
		return false;
	struct system_visit visit = find_visit(stack);
	if (visit.parts & 1u << TW_GO_RECOVERY)
		return false; // like a longjmp
	const struct tw_frame *frames = stack->frames.items;
	bool only_grew = visit.first && part_of(stack, stack->top - 1) == TW_GO_NEWSTACK;
	if (visit.first && info->address == frames[visit.first].return_address &&
	    (only_grew || !is_parked_at(stack, frames[visit.stopped].return_address))) {
		tw_stack_pop_to(stack, visit.first, 0);
		return true;
	}
	leave_system_stack(stack, visit);
	if (info->is_entry)
		tw_stack_push(stack, tw_frame_for(info, 0, 0), 0, 0);
	else
		resume_at(stack, info->address);
	return true;
}

bool tw_goroutines_return(struct tw_call_stack *stack, uint64_t from,
			  const struct tw_code_info *info)
{
	uint64_t expected = stack->top->return_address;
	if (info->part == TW_GO_GOEXIT) {
		// A goroutine's first function returns there, though goexit never called it.
		tw_stack_pop(stack, 0);
		switch_out(stack, stack->frames.len, 0, true);
		return true;
	}
	if (tw_stack_code_at(stack, from).part != TW_GO_PREEMPT)
		return false;
	// Only now does it show which of the preempted goroutines this is.
	tw_stack_pop(stack, 0);
	if (expected)
		switch_out(stack, stack->frames.len, expected, false);
	if (tw_stack_is_empty(stack))
		resume_at(stack, info->address);
	return true;
}

void tw_goroutines_end(struct tw_call_stack *stack)
{
	if (stack->goroutines.returns.len)
		switch_out(stack, stack->frames.len, 0, true);
}

void tw_goroutines_forget(struct tw_call_stack *stack)
{
	tw_vec_each(parked, &stack->goroutines.parked)
		tw_vec_free(&parked->returns);
	tw_vec_free(&stack->goroutines.parked);
	tw_vec_free(&stack->goroutines.returns);
}
