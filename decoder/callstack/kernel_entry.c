#include "decoder/callstack/kernel_entry.h"

#include "decoder/callstack/context_switch.h"
#include "decoder/callstack/fibers.h"
#include "decoder/callstack/goroutines.h"
#include "decoder/callstack/kernel_code.h"
#include "decoder/callstack/kernel_flow.h"
#include "decoder/callstack/transfers.h"

#include <string.h>

enum {
	SOFT_INTERRUPT_BYTES = 2, // an INT looks like an interrupt, but comes back after itself
	TRANSACTION_FRAMES = 32,
};

void tw_kernel_entry_reset(struct tw_kernel_entry *kernel, const struct tw_thread *thread)
{
	kernel->thread = thread;
	kernel->cause = TW_ENTRY_UNKNOWN;
	kernel->expected = (struct tw_resume_address){ 0 };
	kernel->program = 0;
	kernel->skipping = false;
	kernel->skipped = 0;
	kernel->next_switch = kernel->next_hold = kernel->transaction.len = 0;
}

static void begin_transaction(struct tw_kernel_entry *kernel, struct tw_call_stack *stack)
{
	size_t count = TW_MIN(stack->frames.len - 1, TRANSACTION_FRAMES);
	if (!tw_builder_check(stack->builder, tw_vec_reserve(&kernel->transaction, count + 1)))
		return;
	kernel->transaction.len = count;
	kernel->transaction_base = stack->frames.len - count;
	kernel->transaction_id = stack->builder->next_id;
	memcpy(kernel->transaction.items, stack->top + 1 - count, count * sizeof(*stack->top));
}

// Calls made in the transaction never happened, and frames that returned in it are back.
static void abort_transaction(struct tw_kernel_entry *kernel, struct tw_call_stack *stack)
{
	const struct tw_builder *builder = stack->builder;
	size_t base = kernel->transaction_base, end = base + kernel->transaction.len;
	size_t kept = TW_MIN(stack->frames.len, end);
	for (; kept > 1; kept--) {
		uint32_t level = stack->frames.items[kept - 1].level;
		if (level < builder->stack.len &&
		    builder->stack.items[level].id < kernel->transaction_id)
			break;
	}
	tw_stack_pop_to(stack, kept, TW_SPAN_UNWOUND);
	kept = TW_MAX(kept, base);
	tw_stack_restore(stack, kernel->transaction.items + (kept - base), end - kept, 0);
}

// Names a system call by the code before it.
static uint32_t syscall_flags(struct tw_call_stack *stack, uint64_t address)
{
	struct tw_location at = tw_view_locate(stack->view, address);
	if (!at.image)
		return 0;
	const uint64_t place[] = { (uintptr_t)at.image, at.address };
	uint64_t key = tw_hash_bytes(place, sizeof(place));
	const uint64_t *known = tw_map_find(&stack->syscalls, key);
	if (known)
		return *known;
	uint32_t flags = tw_flags_of_syscall(tw_image_syscall_at(at.image, at.address));
	tw_builder_check(stack->builder, tw_map_set(&stack->syscalls, key, flags));
	return flags;
}

// Deals with a break in the kernel's own flow, unless it is a nested interrupt.
static bool break_in_kernel(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
			    const struct tw_branch *branch)
{
	bool followed = branch->flags & TW_BRANCH_FOLLOWED;
	if (!(branch->flags & TW_BRANCH_FAR_RETURN)) {
		kernel->cause = TW_ENTRY_TRACE_OFF;
		return !followed;
	}
	kernel->cause = TW_ENTRY_FAR_RETURN;
	if (!followed) {
		tw_kernel_flow_leave(stack, 0);
		kernel->cause = TW_ENTRY_UNTRACED_USER;
	}
	return true;
}

void tw_kernel_enter(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
		     const struct tw_branch *branch)
{
	if (branch->kind <= TW_BRANCH_INTERRUPT && tw_is_kernel_address(branch->from) &&
	    break_in_kernel(kernel, stack, branch))
		return;
	kernel->return_address = branch->from + branch->len;
	switch (branch->kind) {
	case TW_BRANCH_SYSCALL:
		kernel->cause = TW_ENTRY_SYSCALL;
		kernel->flags = kernel->timed ? syscall_flags(stack, branch->from) : 0;
		// A system call that is restarted comes back to itself.
		kernel->expected = (struct tw_resume_address){ branch->from, branch->len };
		if (stack->top->roles & TW_ROLE_RETURNED) {
			kernel->expected = stack->top->interrupted;
			kernel->return_address = 0;
			tw_stack_pop(stack, 0);
		}
		break;
	case TW_BRANCH_INTERRUPT:
		if (kernel->cause != TW_ENTRY_ABORT)
			kernel->cause = TW_ENTRY_INTERRUPT;
		kernel->flags = TW_SPAN_INTERRUPT;
		kernel->expected = (struct tw_resume_address){ branch->from, SOFT_INTERRUPT_BYTES };
		break;
	case TW_BRANCH_GAP:
		tw_gap_begin(&kernel->gaps, stack, branch->gap, kernel->cause == TW_ENTRY_GAP);
		kernel->cause = TW_ENTRY_GAP;
		kernel->transaction.len = 0;
		break;
	case TW_BRANCH_IN_KERNEL:
		tw_stack_cut(stack);
		kernel->cause = TW_ENTRY_BEFORE_TRACE;
		kernel->program = tw_view_exec_count(stack->view);
		break;
	case TW_BRANCH_TX_BEGIN:
		begin_transaction(kernel, stack);
		break;
	case TW_BRANCH_TX_ABORT:
		if (kernel->transaction.len)
			abort_transaction(kernel, stack);
		kernel->cause = TW_ENTRY_ABORT;
		kernel->transaction.len = 0;
		break;
	default:
		kernel->transaction.len = 0;
	}
}

static tw_time from_perf_time(const struct tw_kernel_entry *kernel, uint64_t time)
{
	if (time < kernel->origin)
		return -1;
	return (tw_time)TW_MIN(time - kernel->origin, (uint64_t)TW_TIME_MAX / TW_TIME_SCALE) *
	       TW_TIME_SCALE;
}

static bool is_held(struct tw_kernel_entry *kernel, tw_time start, tw_time end)
{
	const struct tw_hold *holds = kernel->thread->holds.items;
	size_t count = kernel->thread->holds.len;
	while (kernel->next_hold < count &&
	       from_perf_time(kernel, holds[kernel->next_hold].end) < start)
		kernel->next_hold++;
	return kernel->next_hold < count &&
	       from_perf_time(kernel, holds[kernel->next_hold].start) <= end;
}

static void advance_to(struct tw_kernel_entry *kernel, struct tw_builder *builder,
		       const struct tw_branch *branch)
{
	tw_builder_advance(builder, tw_branch_time(branch), tw_is_measured(branch),
			   kernel->skipped);
	kernel->skipped = 0;
}

// A trigger's breakpoint holds the thread after the call and before the function's first
// instruction, so the call is taken to start when the hold ends.
static void show_hold(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
		      const struct tw_branch *resume)
{
	struct tw_builder *builder = stack->builder;
	struct tw_open_span call;
	bool moved = resume->to == stack->top->low && tw_stack_postpone(stack, &call);
	tw_builder_open(builder, TW_FUNCTION_HELD, 0, 0);
	advance_to(kernel, builder, resume);
	tw_builder_close(builder, 0);
	if (moved)
		tw_stack_reopen(stack, &call);
}

static void show_kernel(struct tw_kernel_entry *kernel, struct tw_builder *builder,
			const struct tw_branch *resume, uint32_t end_flags)
{
	const struct tw_switch *switches = kernel->thread->switches.items;
	bool off_cpu = false;
	bool seen = kernel->cause != TW_ENTRY_BEFORE_TRACE;
	uint32_t flags = seen ? kernel->flags : 0;
	tw_builder_open(builder, TW_FUNCTION_KERNEL, seen ? flags : TW_SPAN_CUT_START, 0);
	for (; kernel->next_switch < kernel->thread->switches.len; kernel->next_switch++) {
		const struct tw_switch *change = &switches[kernel->next_switch];
		tw_time time = from_perf_time(kernel, change->time);
		if (time > resume->time)
			break;
		if (time < builder->now.time || change->out == off_cpu)
			continue;
		off_cpu = change->out;
		tw_builder_advance(builder, (struct tw_bounded_time){ time, time, time }, true, 0);
		tw_builder_close(builder, 0);
		tw_builder_open(builder, off_cpu ? TW_FUNCTION_OFF_CPU : TW_FUNCTION_KERNEL, flags,
				0);
	}
	advance_to(kernel, builder, resume);
	// With no switch back in, the end of the time off the CPU is not known.
	tw_builder_close(builder, end_flags | (off_cpu ? TW_SPAN_UNCERTAIN : 0));
}

static bool is_in_kernel(const struct tw_kernel_entry *kernel)
{
	return kernel->timed &&
	       (kernel->cause == TW_ENTRY_SYSCALL || kernel->cause == TW_ENTRY_INTERRUPT ||
		kernel->cause == TW_ENTRY_BEFORE_TRACE);
}

void tw_kernel_end(struct tw_kernel_entry *kernel, struct tw_builder *builder, tw_time last)
{
	struct tw_branch end = {
		.time = last, .time_min = last, .time_max = last, .flags = TW_BRANCH_STAMPED
	};
	if (is_in_kernel(kernel) && !kernel->skipping && last > builder->now.time)
		show_kernel(kernel, builder, &end, TW_SPAN_CUT_END);
}

static void show_time_outside(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
			      const struct tw_branch *resume)
{
	struct tw_builder *builder = stack->builder;
	if (!is_in_kernel(kernel))
		advance_to(kernel, builder, resume);
	else if (kernel->cause == TW_ENTRY_INTERRUPT &&
		 is_held(kernel, builder->now.time, resume->time))
		show_hold(kernel, stack, resume);
	else
		show_kernel(kernel, builder, resume, 0);
}

static void resume_at(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
		      const struct tw_code_info *info)
{
	struct tw_resume_address expected = kernel->expected;
	if (info->address - expected.at <= expected.slack || info->kind == TW_CODE_STUB)
		return;
	bool elsewhere = info->address - stack->top->low >= stack->top->size;
	if (kernel->cause != TW_ENTRY_ABORT && (info->is_entry || (info->guessed && elsewhere))) {
		if (tw_stack_is_empty(stack) && expected.at)
			tw_stack_infer_caller(stack, expected.at, false);
		if (tw_is_injected_call(info)) {
			tw_stack_push(stack, tw_frame_for(info, expected.at, 0), 0, 0);
			return;
		}
		struct tw_frame handler = tw_frame_for(info, 0, TW_ROLE_SIGNAL);
		handler.roles |= info->kind == TW_CODE_PLT ? TW_ROLE_PROVISIONAL : 0;
		handler.interrupted = expected;
		tw_stack_push(stack, handler, TW_SPAN_SIGNAL, 0);
	} else if (elsewhere && !tw_stack_is_empty(stack) && info->kind == TW_CODE_FUNCTION) {
		tw_transfer_land(stack, info);
	}
}

static bool is_named(const struct tw_code_info *info, const char *name)
{
	if (!info->image)
		return false;
	uint32_t symbol = tw_image_symbol_at(info->image, info->address - info->bias);
	return !strcmp(tw_image_symbol_name(info->image, symbol), name);
}

static uint32_t fault_flag(const struct tw_code_info *handler)
{
	return is_named(handler, TW_KERNEL_PAGE_FAULT_ENTRY) ? TW_SPAN_PAGE_FAULT : 0;
}

bool tw_kernel_skip(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
		    const struct tw_branch *branch, bool in_stub)
{
	bool resumes = branch->kind == TW_BRANCH_RESUME;
	if (!tw_is_kernel_address(resumes ? branch->to : branch->from) ||
	    branch->kind == TW_BRANCH_GAP) {
		kernel->skipping = false;
		return false;
	}
	if (resumes && kernel->cause == TW_ENTRY_INTERRUPT && kernel->thread->holds.len &&
	    !tw_is_kernel_address(kernel->expected.at)) {
		struct tw_code_info handler = tw_stack_code_at(stack, branch->to);
		kernel->skipping |= is_named(&handler, TW_KERNEL_DEBUG_ENTRY);
	}
	kernel->skipping |= in_stub;
	if (kernel->skipping)
		kernel->skipped += branch->instructions;
	return kernel->skipping;
}

// The time is part of the system call or the fault that the thread is in.
static uint32_t flags_of_entry(const struct tw_call_stack *stack)
{
	uint32_t flags = 0;
	const struct tw_builder *builder = stack->builder;
	for (const struct tw_frame *frame = stack->top;
	     tw_is_kernel_address(frame->low) && stack->top - frame < TW_KERNEL_MAX_FRAMES; frame--)
		if (tw_frame_is_kernel_entry(frame) && frame->level < builder->stack.len)
			flags = builder->stack.items[frame->level].flags & TW_SPAN_ENTRY_CAUSE;
	return flags;
}

static void resume_untraced(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
			    const struct tw_branch *resume, const struct tw_branch *end)
{
	struct tw_builder *builder = stack->builder;
	struct tw_untraced_calls calls;
	tw_context_switch_out(stack, resume, end, &calls);
	if (kernel->timed) {
		uint32_t function = !calls.switched ? TW_FUNCTION_KERNEL
				    : is_held(kernel, builder->now.time, resume->time)
					    ? TW_FUNCTION_HELD
					    : TW_FUNCTION_OFF_CPU;
		tw_builder_open(builder, function, flags_of_entry(stack), 0);
	}
	advance_to(kernel, builder, resume);
	if (kernel->timed)
		tw_builder_close(builder, 0);
	tw_context_switch_in(stack, resume, &calls);
}

// Deals with a resume in the kernel's own code, if the stack goes on there.
static bool resume_in_kernel(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
			     const struct tw_branch *resume, const struct tw_branch *end)
{
	struct tw_code_info info = tw_stack_code_at(stack, resume->to);
	if (kernel->cause == TW_ENTRY_TRACE_OFF) {
		resume_untraced(kernel, stack, resume, end);
	} else if (kernel->cause == TW_ENTRY_FAR_RETURN) {
		tw_kernel_flow_return(stack, &info);
	} else if (kernel->cause == TW_ENTRY_SYSCALL || kernel->cause == TW_ENTRY_INTERRUPT ||
		   kernel->cause == TW_ENTRY_ABORT) {
		tw_kernel_flow_enter(stack, &info, kernel->expected, kernel->return_address,
				     kernel->flags | fault_flag(&info));
	} else if (kernel->cause == TW_ENTRY_UNTRACED_USER) {
		advance_to(kernel, stack->builder, resume);
		tw_stack_cut(stack);
		tw_kernel_flow_enter(stack, &info, (struct tw_resume_address){ 0 }, 0,
				     fault_flag(&info));
	} else {
		return false;
	}
	advance_to(kernel, stack->builder, resume);
	kernel->cause = TW_ENTRY_UNKNOWN;
	return true;
}

void tw_kernel_return(struct tw_kernel_entry *kernel, struct tw_call_stack *stack,
		      const struct tw_branch *branch, const struct tw_branch *end)
{
	bool left_kernel = kernel->cause >= TW_ENTRY_FAR_RETURN;
	if (tw_is_kernel_address(branch->to) && resume_in_kernel(kernel, stack, branch, end))
		return;
	if (left_kernel)
		kernel->expected = tw_kernel_flow_leave(
			stack, kernel->cause == TW_ENTRY_TRACE_OFF ? TW_SPAN_CUT_END : 0);
	show_time_outside(kernel, stack, branch);
	struct tw_code_info info = tw_stack_code_at(stack, branch->to);
	uint32_t program = tw_view_exec_count(stack->view);
	if (program != kernel->program) {
		tw_fibers_forget(stack);
		tw_goroutines_forget(stack);
	}
	if (kernel->cause == TW_ENTRY_GAP) {
		tw_gap_end(&kernel->gaps, stack, &info, program != kernel->program);
	} else if (kernel->cause == TW_ENTRY_UNKNOWN || program != kernel->program) {
		tw_stack_cut(stack);
		tw_stack_begin(stack, &info);
	} else if (kernel->cause == TW_ENTRY_BEFORE_TRACE) {
		tw_stack_begin(stack, &info);
	} else if (left_kernel && tw_stack_is_empty(stack)) {
		tw_stack_begin(stack, &info);
		if (tw_stack_is_empty(stack))
			tw_kernel_flow_infer_interrupted(stack, info.address);
	} else {
		resume_at(kernel, stack, &info);
	}
	kernel->program = program;
	kernel->cause = TW_ENTRY_UNKNOWN;
}
