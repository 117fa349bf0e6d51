#include "decoder/callstack/kernel_entry.h"

#include "decoder/callstack/fibers.h"
#include "decoder/callstack/transfers.h"

#include <string.h>

enum {
	SOFT_INTERRUPT_BYTES = 2, // an INT looks like an interrupt, but comes back after itself
	TRANSACTION_FRAMES = 32,
};

void tw_away_begin(struct tw_away *away, const struct tw_thread *thread)
{
	away->thread = thread;
	away->absence = TW_AWAY_UNKNOWN;
	away->comeback = (struct tw_comeback){ 0 };
	away->program = 0;
	away->next_switch = away->next_hold = away->transaction.len = 0;
}

static void begin_transaction(struct tw_away *away, struct tw_stack *stack)
{
	size_t count = TW_MIN(stack->frames.len - 1, TRANSACTION_FRAMES);
	if (!tw_vec_reserve(&away->transaction, count + 1)) {
		stack->builder->failed = !tw_fail_memory(stack->builder->err);
		return;
	}
	away->transaction.len = count;
	away->transaction_base = stack->frames.len - count;
	away->transaction_id = stack->builder->next_id;
	memcpy(away->transaction.items, stack->top + 1 - count, count * sizeof(*stack->top));
}

// Calls made in the transaction never happened, and frames that returned in it are back.
static void abort_transaction(struct tw_away *away, struct tw_stack *stack)
{
	const struct tw_builder *builder = stack->builder;
	size_t base = away->transaction_base, end = base + away->transaction.len;
	size_t kept = TW_MIN(stack->frames.len, end);
	for (; kept > 1; kept--) {
		uint32_t level = stack->frames.items[kept - 1].level;
		if (level < builder->stack.len &&
		    builder->stack.items[level].id < away->transaction_id)
			break;
	}
	tw_stack_pop_to(stack, kept, TW_SPAN_UNWOUND);
	kept = TW_MAX(kept, base);
	tw_stack_restore(stack, away->transaction.items + (kept - base), end - kept, 0);
}

void tw_away_leave(struct tw_away *away, struct tw_stack *stack, const struct tw_branch *branch)
{
	switch (branch->kind) {
	case TW_BRANCH_SYSCALL:
		away->absence = TW_AWAY_SYSCALL;
		// A system call that is restarted comes back to itself.
		away->comeback = (struct tw_comeback){ branch->from, branch->len };
		if (stack->top->roles & TW_ROLE_RETURNED) {
			away->comeback = stack->top->interrupted;
			tw_stack_pop(stack, 0);
		}
		break;
	case TW_BRANCH_INTERRUPT:
		if (away->absence != TW_AWAY_ABORT)
			away->absence = TW_AWAY_INTERRUPT;
		away->comeback = (struct tw_comeback){ branch->from, SOFT_INTERRUPT_BYTES };
		break;
	case TW_BRANCH_GAP:
		if (away->absence == TW_AWAY_GAP)
			tw_builder_close(stack->builder, 0);
		tw_stack_cut(stack);
		tw_builder_open(stack->builder, TW_FUNCTION_GAP + branch->gap, 0, 0);
		away->absence = TW_AWAY_GAP;
		away->transaction.len = 0;
		break;
	case TW_BRANCH_TX_BEGIN:
		begin_transaction(away, stack);
		break;
	case TW_BRANCH_TX_ABORT:
		if (away->transaction.len)
			abort_transaction(away, stack);
		away->absence = TW_AWAY_ABORT;
		away->transaction.len = 0;
		break;
	default:
		away->transaction.len = 0;
	}
}

static tw_time from_perf_time(const struct tw_away *away, uint64_t time)
{
	if (time < away->origin)
		return -1;
	return (tw_time)TW_MIN(time - away->origin, (uint64_t)TW_TIME_MAX / TW_TIME_SCALE) *
	       TW_TIME_SCALE;
}

static bool is_held(struct tw_away *away, tw_time start, tw_time end)
{
	const struct tw_hold *holds = away->thread->holds.items;
	size_t count = away->thread->holds.len;
	while (away->next_hold < count && from_perf_time(away, holds[away->next_hold].end) < start)
		away->next_hold++;
	return away->next_hold < count && from_perf_time(away, holds[away->next_hold].start) <= end;
}

static void advance_to(struct tw_builder *builder, const struct tw_branch *branch)
{
	tw_builder_advance(builder, tw_moment_of(branch), tw_is_measured(branch), 0);
}

// A trigger's breakpoint holds the thread after the call and before the function's first
// instruction, so the call is taken to start when the hold ends.
static void show_hold(struct tw_stack *stack, const struct tw_branch *resume)
{
	struct tw_builder *builder = stack->builder;
	struct tw_open_span call;
	bool moved = resume->to == stack->top->low && tw_stack_postpone(stack, &call);
	tw_builder_open(builder, TW_FUNCTION_HELD, 0, 0);
	advance_to(builder, resume);
	tw_builder_close(builder, 0);
	if (moved)
		tw_stack_reopen(stack, &call);
}

static void show_kernel(struct tw_away *away, struct tw_builder *builder,
			const struct tw_branch *resume)
{
	const struct tw_switch *switches = away->thread->switches.items;
	bool off_cpu = false;
	tw_builder_open(builder, TW_FUNCTION_KERNEL, 0, 0);
	for (; away->next_switch < away->thread->switches.len; away->next_switch++) {
		const struct tw_switch *change = &switches[away->next_switch];
		tw_time time = from_perf_time(away, change->time);
		if (time > resume->time)
			break;
		if (time < builder->now.time || change->out == off_cpu)
			continue;
		off_cpu = change->out;
		tw_builder_advance(builder, (struct tw_moment){ time, time, time }, true, 0);
		tw_builder_close(builder, 0);
		tw_builder_open(builder, off_cpu ? TW_FUNCTION_OFF_CPU : TW_FUNCTION_KERNEL, 0, 0);
	}
	advance_to(builder, resume);
	// With no switch back in, the end of the time off the CPU is not known.
	tw_builder_close(builder, off_cpu ? TW_SPAN_UNCERTAIN : 0);
}

static void show_absence(struct tw_away *away, struct tw_stack *stack,
			 const struct tw_branch *resume)
{
	struct tw_builder *builder = stack->builder;
	bool in_kernel = away->absence == TW_AWAY_SYSCALL || away->absence == TW_AWAY_INTERRUPT;
	if (!in_kernel || !away->timed)
		advance_to(builder, resume);
	else if (away->absence == TW_AWAY_INTERRUPT &&
		 is_held(away, builder->now.time, resume->time))
		show_hold(stack, resume);
	else
		show_kernel(away, builder, resume);
	if (away->absence == TW_AWAY_GAP)
		tw_builder_close(builder, 0);
}

// Nothing is known of the stack. Unless a function starts here, its code will reveal it.
static void start_afresh(struct tw_stack *stack, const struct tw_place *place)
{
	if (place->is_entry && place->kind == TW_PLACE_FUNCTION)
		tw_stack_push(stack, tw_frame_for(place, 0, TW_ROLE_REVEALED), 0, 0);
}

static void come_back(struct tw_away *away, struct tw_stack *stack, const struct tw_place *place)
{
	struct tw_comeback comeback = away->comeback;
	if (place->address - comeback.at <= comeback.slack || place->kind == TW_PLACE_STUB)
		return;
	bool elsewhere = place->address - stack->top->low >= stack->top->size;
	if (away->absence != TW_AWAY_ABORT && (place->is_entry || (place->guessed && elsewhere))) {
		if (tw_stack_is_empty(stack) && comeback.at)
			tw_stack_reveal(stack, comeback.at, false);
		struct tw_frame handler = tw_frame_for(place, 0, TW_ROLE_SIGNAL);
		handler.roles |= place->kind == TW_PLACE_PLT ? TW_ROLE_PROVISIONAL : 0;
		handler.interrupted = comeback;
		tw_stack_push(stack, handler, TW_SPAN_SIGNAL, 0);
	} else if (elsewhere && !tw_stack_is_empty(stack) && place->kind == TW_PLACE_FUNCTION) {
		tw_transfer_land(stack, place);
	}
}

void tw_away_resume(struct tw_away *away, struct tw_stack *stack, const struct tw_branch *branch)
{
	show_absence(away, stack, branch);
	struct tw_place place = tw_stack_place(stack, branch->to);
	uint32_t program = tw_view_exec_count(stack->view);
	if (program != away->program)
		tw_fibers_forget(stack);
	if (away->absence == TW_AWAY_UNKNOWN || away->absence == TW_AWAY_GAP ||
	    program != away->program) {
		tw_stack_cut(stack);
		start_afresh(stack, &place);
	} else {
		come_back(away, stack, &place);
	}
	away->program = program;
	away->absence = TW_AWAY_UNKNOWN;
}
