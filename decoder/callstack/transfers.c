#include "decoder/callstack/transfers.h"

#include "decoder/callstack/fibers.h"
#include "decoder/callstack/generated.h"
#include "decoder/callstack/goroutines.h"
#include "image/elf/unwind.h"

enum {
	// Hidden frames in a row. Code that calls a label and never returns would pile them up.
	MAX_HIDDEN = 16,
	// A search for a frame gives up this many frames after the first candidate.
	SEARCH_BEYOND = 4096,
};

static void push_hidden(struct tw_call_stack *stack, const struct tw_code_info *info,
			uint64_t return_address, uint32_t roles)
{
	size_t hidden = 0;
	while (hidden < MAX_HIDDEN && (stack->top - hidden)->roles & TW_ROLE_HIDDEN)
		hidden++;
	if (hidden == MAX_HIDDEN)
		tw_stack_pop(stack, 0);
	struct tw_frame frame = tw_frame_for(info, return_address, TW_ROLE_HIDDEN | roles);
	frame.function = stack->top->function;
	frame.bias = stack->top->bias;
	tw_stack_push(stack, frame, 0, 0);
}

static void begin_zone(struct tw_call_stack *stack, uint32_t zone, uint64_t call_site)
{
	// The same zone once more, over a gap, shows that its end marker was lost.
	if (stack->top->roles & TW_ROLE_ZONE && stack->top->zone == zone &&
	    !stack->builder->failed &&
	    stack->builder->stack.items[stack->top->level].flags & TW_SPAN_HAS_GAP)
		tw_stack_pop(stack, TW_SPAN_CUT_END);
	// A zone may outlast an inlined function that it begins in, so it cannot lie inside one.
	if (stack->top->inlined)
		tw_stack_inline(stack, NULL, NULL, 0);
	struct tw_frame frame = *stack->top;
	frame.return_address = 0;
	frame.roles = TW_ROLE_ZONE;
	frame.zone = zone;
	tw_stack_push(stack, frame, 0, call_site);
}

static void end_zone(struct tw_call_stack *stack, uint32_t zone)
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

void tw_transfer_call(struct tw_call_stack *stack, const struct tw_branch *branch)
{
	struct tw_code_info info = tw_stack_code_at(stack, branch->to);
	uint64_t next = branch->from + branch->len, site = branch->from - stack->top->bias;
	// A call of the next instruction only pushes its own address, as 32-bit PIC code does.
	if (branch->to == next && !info.is_entry)
		return;
	// A gap follows, and names the cause.
	if (!info.image)
		return;
	if (info.part && tw_goroutines_call(stack, &info, next))
		return;
	stack->top->called |= tw_call_bit(next);
	if (info.kind == TW_CODE_ZONE_BEGIN)
		begin_zone(stack, info.function, site);
	else if (info.kind == TW_CODE_ZONE_END)
		end_zone(stack, info.function);

	// The entries of a PLT with retpolines share the second half of one, in the PLT's header.
	bool inner = !info.is_entry && !info.guessed &&
		     (branch->from - info.low < info.size ||
		      (info.kind == TW_CODE_PLT &&
		       tw_stack_code_at(stack, branch->from).kind == TW_CODE_PLT));
	if (inner || info.kind == TW_CODE_ZONE_BEGIN || info.kind == TW_CODE_ZONE_END) {
		push_hidden(stack, &info, next,
			    inner && tw_code_writes_top(&info) ? TW_ROLE_JUMPS : 0);
		return;
	}
	bool trampoline = info.kind == TW_CODE_PLT || info.kind == TW_CODE_THUNK;
	tw_stack_push(stack, tw_frame_for(&info, next, trampoline ? TW_ROLE_PROVISIONAL : 0),
		      info.guessed && !info.is_entry ? TW_SPAN_UNCERTAIN : 0, site);
}

static bool is_on_stack(const struct tw_call_stack *stack, const struct tw_code_info *info)
{
	return tw_builder_open_count(stack->builder, info->function) > 0;
}

static void unwind_to(struct tw_call_stack *stack, const struct tw_frame *frame,
		      const struct tw_code_info *info, bool certain)
{
	tw_stack_pop_to(stack, frame + 1 - stack->frames.items,
			TW_SPAN_UNWOUND | (certain ? 0 : TW_SPAN_UNCERTAIN));
	tw_frame_move(stack->top, info);
}

// Finds the frame whose running call returns to an address or, if that is a landing pad, throws to
// it.
static bool unwind_by_call_site(struct tw_call_stack *stack, const struct tw_code_info *info,
				bool thrown)
{
	bool unowned = info->kind == TW_CODE_UNOWNED_COLD;
	if (!unowned && !is_on_stack(stack, info))
		return false;
	size_t beyond = 0;
	for (const struct tw_frame *callee = stack->top;
	     callee > stack->frames.items + 1 && beyond < SEARCH_BEYOND; callee--) {
		bool candidate = unowned || callee[-1].function == info->function;
		beyond += candidate || beyond;
		if (!candidate || !callee->return_address)
			continue;
		uint64_t lands = callee->return_address;
		if (thrown)
			lands = tw_image_landing_pad_for(info->image, lands - info->bias) +
				info->bias;
		if (lands == info->address) {
			unwind_to(stack, callee - 1, info, true);
			return true;
		}
	}
	return false;
}

// A longjmp lands where setjmp returned, so in a frame that has made the call before that address.
static bool unwind_by_function(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	uint32_t open = tw_builder_open_count(stack->builder, info->function);
	const struct tw_frame *innermost = NULL, *caller = NULL;
	size_t callers = 0, beyond = 0;
	for (const struct tw_frame *frame = stack->top;
	     open && frame > stack->frames.items && beyond < SEARCH_BEYOND && callers < 2;
	     frame--) {
		beyond += innermost != NULL;
		if (frame->function != info->function || frame->roles & TW_ROLE_HIDDEN)
			continue;
		open -= !(frame->roles & TW_ROLE_ZONE);
		innermost = innermost ? innermost : frame;
		if (frame->called & tw_call_bit(info->address) && !callers++)
			caller = frame;
	}
	if (!innermost)
		return false;
	bool alone = tw_builder_open_count(stack->builder, info->function) == 1;
	unwind_to(stack, caller ? caller : innermost, info, alone || (callers == 1 && !open));
	return true;
}

static bool is_landing_pad(const struct tw_code_info *info)
{
	return info->image && tw_image_is_landing_pad(info->image, info->address - info->bias);
}

// Unwinds to the frame that control has reached, if it is on this stack.
static bool unwind(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	return unwind_by_call_site(stack, info, is_landing_pad(info)) ||
	       unwind_by_function(stack, info);
}

// Control has left for a frame that this stack does not hold.
static void leave_stack(struct tw_call_stack *stack, const struct tw_code_info *info, bool switched)
{
	if (tw_fibers_resume(stack, info->address, true))
		return;
	if (!switched && !tw_stack_is_empty(stack) &&
	    stack->frames.items[1].roles & TW_ROLE_INFERRED)
		tw_stack_pop_to(stack, 1, TW_SPAN_UNWOUND);
	else
		tw_fibers_park(stack);
}

void tw_transfer_land(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	if (!unwind(stack, info))
		leave_stack(stack, info, false);
}

static enum tw_sp_use sp_use_at(struct tw_call_stack *stack, uint64_t address)
{
	struct tw_code_info info = tw_stack_code_at(stack, address);
	return tw_code_sp_use(stack->cache, &info);
}

// Deals with a transfer out of a function that switches stacks, if it leads to another fiber.
static bool switch_fiber(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	if (!info->is_entry || info->address == stack->top->return_address)
		return tw_fibers_resume(stack, info->address, false);
	tw_fibers_park(stack);
	tw_stack_push(stack, tw_frame_for(info, 0, 0), 0, 0);
	return true;
}

static bool is_signal_return(const struct tw_code_info *info)
{
	return info->image && tw_image_is_signal_return(info->image, info->address - info->bias);
}

// The handler's span goes on until the sigreturn, so that the trampoline needs none.
static void return_from_handler(struct tw_call_stack *stack, const struct tw_code_info *info)
{
	stack->top->roles |= TW_ROLE_SIGNAL | TW_ROLE_RETURNED;
	tw_frame_move(stack->top, info);
	if (stack->top->inlined)
		tw_stack_inline(stack, NULL, NULL, 0);
	tw_builder_set_flags(stack->builder, stack->top->level, TW_SPAN_SIGNAL, 0);
}

// A guessed start may be a return address too, but not one that follows padding.
static bool surely_starts_function(const struct tw_code_info *info)
{
	if (!info->guessed)
		return info->is_entry;
	return info->image && tw_image_follows_padding(info->image, info->address - info->bias);
}

static void return_elsewhere(struct tw_call_stack *stack, uint64_t from, uint64_t to)
{
	struct tw_code_info info = tw_stack_code_at(stack, to);
	uint64_t expected = stack->top->return_address;
	if (!expected && is_signal_return(&info)) {
		return_from_handler(stack, &info);
		return;
	}
	if (to != expected && tw_goroutines_return(stack, from, &info))
		return;
	// Finding out what a function does to the stack pointer takes a pass over its code.
	bool may_switch = info.is_entry || tw_fibers_may_resume(stack, to);
	if (may_switch && sp_use_at(stack, from) == TW_SP_SWITCHED && switch_fiber(stack, &info))
		return;
	if (to == expected)
		tw_stack_pop(stack, 0);
	else if (surely_starts_function(&info))
		tw_transfer_jump(stack, from, to, true);
	else if (!expected && stack->frames.len == 2)
		tw_stack_pop_to(stack, 1, 0);
	else if (!unwind(stack, &info))
		leave_stack(stack, &info, sp_use_at(stack, from) != TW_SP_LOADED);
}

void tw_transfer_return(struct tw_call_stack *stack, const struct tw_branch *branch)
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
	    (!tw_fibers_may_resume(stack, branch->to) ||
	     sp_use_at(stack, branch->from) != TW_SP_SWITCHED))
		tw_stack_pop(stack, 0);
	else if (!tw_stack_is_empty(stack))
		return_elsewhere(stack, branch->from, branch->to);
}

// Deals with an indirect jump that is no tail call: a longjmp, an exception, a return or a switch.
static bool nonlocal_jump(struct tw_call_stack *stack, uint64_t from,
			  const struct tw_code_info *info)
{
	if (stack->top->roles & (TW_ROLE_PROVISIONAL | TW_ROLE_RESOLVER | TW_ROLE_UNBOUND))
		return false;
	// Code without bounds, such as a stripped V8's builtins, is many functions, of which some
	// change RSP. Its jumps to more such code, or into JIT code, are nearly all tail calls.
	bool dispatches =
		(info->guessed || info->lacks_tail_calls) && tw_stack_code_at(stack, from).guessed;
	enum tw_sp_use sp_use = dispatches ? TW_SP_KEPT : sp_use_at(stack, from);
	if (sp_use == TW_SP_SWITCHED && switch_fiber(stack, info))
		return true;
	if (info->address == stack->top->return_address) {
		tw_stack_pop(stack, 0);
		return true;
	}
	if (info->is_entry)
		return false;
	if (unwind(stack, info))
		return true;
	if (sp_use == TW_SP_KEPT && !is_landing_pad(info))
		return false;
	leave_stack(stack, info, sp_use == TW_SP_SWITCHED);
	return true;
}

void tw_transfer_jump(struct tw_call_stack *stack, uint64_t from, uint64_t to, bool indirect)
{
	struct tw_code_info info = tw_stack_code_at(stack, to);
	if (!info.image || info.kind == TW_CODE_STUB)
		return;
	if (indirect && tw_goroutines_jump(stack, from, &info))
		return;
	bool in_function = info.kind == TW_CODE_FUNCTION;
	bool stays = in_function && info.function == stack->top->function &&
		     !(indirect && info.is_entry);
	bool may_land = in_function || (info.kind == TW_CODE_UNOWNED_COLD && is_landing_pad(&info));
	if (!stays && indirect && may_land && nonlocal_jump(stack, from, &info))
		return;
	if (!stays && in_function && tw_generated_jump(stack, &info))
		return;
	if (!stays && in_function) {
		tw_stack_replace(stack, &info, 0);
		return;
	}
	// An entry leads to more of the PLT if it is not bound yet, or to share a retpoline.
	struct tw_code_info origin =
		info.kind == TW_CODE_PLT ? tw_stack_code_at(stack, from) : info;
	if (info.kind == TW_CODE_PLT && origin.kind == TW_CODE_PLT && origin.image == info.image &&
	    !(info.is_entry && tw_code_is_thunk(&info)))
		stack->top->roles |= TW_ROLE_UNBOUND;
	tw_frame_move(stack->top, &info);
}

void tw_transfer_fall_through(struct tw_call_stack *stack, uint64_t address)
{
	struct tw_code_info info = tw_stack_code_at(stack, address);
	if (info.kind != TW_CODE_FUNCTION || info.function == stack->top->function ||
	    stack->top->roles & TW_ROLE_RETURNED || tw_frame_is_kernel_entry(stack->top))
		tw_frame_move(stack->top, &info);
	else // It ran off the end of one function into the next, at a time that no branch marks.
		tw_stack_replace(stack, &info, TW_SPAN_START_ESTIMATED);
}
