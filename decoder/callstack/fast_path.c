#include "decoder/callstack/fast_path.h"

#include "decoder/callstack/fibers.h"
#include "decoder/spans/fast_path.h"

// What the loop keeps in registers. Frames and spans come and go together here.
struct call_loop {
	struct tw_call_stack *stack;
	const struct tw_branch *branch, *end;
	struct tw_frame *top;
	struct tw_fast_builder spans; // its instructions include `branch`
	bool surveying;               // a constant
};

static inline struct tw_instant now(const struct call_loop *loop)
{
	return tw_fast_builder_instant(&loop->spans, tw_branch_time(loop->branch),
				       tw_is_measured(loop->branch));
}

// Null if it has still to be looked up: the loop calls nothing.
static inline const struct tw_code_info *cached_code(const struct call_loop *loop, uint64_t address)
{
	const struct tw_code_info *info = tw_code_cache_probe(loop->stack->cache, address);
	return info->view == loop->stack->view ? info : NULL;
}

// The function that a branch leads to, if need be by way of a bound PLT entry, whose
// jump is then the next branch. Null for anything else.
static inline const struct tw_code_info *callee(const struct call_loop *loop, bool *by_plt)
{
	const struct tw_branch *next = loop->branch + 1;
	const struct tw_code_info *info = cached_code(loop, loop->branch->to);
	*by_plt = info && info->kind == TW_CODE_PLT && info->is_entry && next < loop->end &&
		  next->kind == TW_BRANCH_JUMP && next->from - info->low < info->size;
	if (*by_plt)
		info = cached_code(loop, next->to);
	return info && info->is_entry && info->kind == TW_CODE_FUNCTION && !info->part ? info
										       : NULL;
}

static inline void advance(struct call_loop *loop)
{
	loop->spans.instructions += (++loop->branch)->instructions;
}

// Sets a frame's fields in place, as one built aside and then copied stalls store forwarding.
static inline void enter(struct tw_frame *frame, const struct tw_code_info *info)
{
	tw_frame_move(frame, info);
	frame->bias = info->bias;
	frame->function = info->function;
	frame->called = 0;
}

// A survey goes straight to a call's return, unless that may be another fiber's.
static inline bool skip_call(struct call_loop *loop)
{
	uint32_t length = tw_nesting_length(&loop->stack->nesting, loop->branch);
	if (!length || loop->stack->parked.len)
		return false;
	loop->top->called |= tw_call_bit(loop->branch->from + loop->branch->len);
	loop->branch += length;
	return true;
}

// A leaf's return is the very next branch, so sums can take it whole, without a frame.
static inline bool take_leaf(struct call_loop *loop, const struct tw_code_info *info, bool by_plt)
{
	const struct tw_branch *call = loop->branch, *ret = call + 1 + by_plt;
	if (ret >= loop->end || ret->kind != TW_BRANCH_RETURN ||
	    ret->to != call->from + call->len || ret->from - info->low >= info->size ||
	    tw_fibers_may_resume(loop->stack, ret->to))
		return false;
	struct tw_instant start = now(loop);
	if (by_plt)
		advance(loop);
	advance(loop);
	tw_fast_builder_add_leaf(&loop->spans, start, now(loop), info->function);
	return true;
}

static inline bool take_call(struct call_loop *loop)
{
	bool by_plt;
	const struct tw_code_info *info = callee(loop, &by_plt);
	if (info && loop->surveying && skip_call(loop))
		return true;
	if (!info || !tw_fast_builder_can_open(&loop->spans, info->function, 1))
		return false;
	uint64_t return_address = loop->branch->from + loop->branch->len;
	loop->top->called |= tw_call_bit(return_address);
	if (loop->spans.pass == TW_PASS_SUMS && take_leaf(loop, info, by_plt))
		return true;
	struct tw_frame *caller = loop->top, *frame = ++loop->top;
	frame->return_address = return_address;
	frame->inlined = NULL;
	frame->level = loop->spans.depth;
	frame->roles = 0;
	enter(frame, info);
	tw_fast_builder_open(&loop->spans, now(loop), frame->function, 0,
			     loop->branch->from - caller->bias);
	if (by_plt)
		advance(loop);
	return true;
}

// Fibers that switch at the same site return to the same address.
static inline bool may_switch_fiber(const struct call_loop *loop)
{
	if (!tw_fibers_may_resume(loop->stack, loop->branch->to))
		return false;
	const struct tw_code_info *origin = cached_code(loop, loop->top->low);
	return !origin || !origin->never_switches;
}

static inline bool take_return(struct call_loop *loop)
{
	if (loop->top->return_address != loop->branch->to || loop->top->roles ||
	    may_switch_fiber(loop) || !tw_fast_builder_return(&loop->spans, now(loop)))
		return false;
	loop->top--;
	return true;
}

// Whether a jump to a function's entry can be nothing but a tail call.
static inline bool is_tail_call(const struct call_loop *loop)
{
	const struct tw_code_info *origin = cached_code(loop, loop->top->low);
	return origin && origin->kind == TW_CODE_FUNCTION && !origin->lacks_tail_calls &&
	       (!(loop->branch->flags & TW_BRANCH_INDIRECT) ||
		(origin->never_switches && loop->branch->to != loop->top->return_address));
}

static inline bool take_jump(struct call_loop *loop)
{
	if (!tw_frame_is_left(loop->top, loop->branch))
		return true;
	bool by_plt;
	const struct tw_code_info *info = callee(loop, &by_plt);
	if (!info || loop->top->roles || info->function == loop->top->function ||
	    (info->lacks_tail_calls && info->function == loop->top[-1].function) ||
	    !is_tail_call(loop) || !tw_fast_builder_can_open(&loop->spans, info->function, 0))
		return false;
	// A PLT entry that is jumped to counts as part of the function that jumped.
	struct call_loop after = *loop;
	if (by_plt)
		advance(&after);
	uint64_t call_site = loop->spans.top->call_site;
	if (!tw_fast_builder_close(&after.spans, now(&after)))
		return false;
	*loop = after;
	enter(loop->top, info);
	tw_fast_builder_open(&loop->spans, now(loop), info->function, TW_SPAN_TAIL, call_site);
	return true;
}

static inline bool take(struct call_loop *loop)
{
	if (!tw_frame_holds(loop->top, loop->branch->from))
		return false;
	if (loop->branch->kind == TW_BRANCH_CALL)
		return take_call(loop);
	if (loop->branch->kind == TW_BRANCH_RETURN)
		return take_return(loop);
	if (loop->branch->kind <= TW_BRANCH_TAKEN)
		return take_jump(loop);
	return loop->branch->kind == TW_BRANCH_NOT_TAKEN;
}

static inline const struct tw_branch *take_all(struct tw_call_stack *stack,
					       const struct tw_branch *first,
					       const struct tw_branch *end, enum tw_pass pass,
					       bool surveying)
{
	size_t room = stack->frames.cap - stack->frames.len;
	struct call_loop loop = {
		stack,    first, end, stack->top, tw_fast_builder_begin(stack->builder, pass, room),
		surveying
	};
	for (; loop.branch < end; loop.branch++) {
		loop.spans.instructions += loop.branch->instructions;
		if (!take(&loop)) {
			loop.spans.instructions -= loop.branch->instructions;
			break;
		}
	}
	stack->frames.len += loop.top - stack->top;
	stack->top = loop.top;
	if (loop.branch > first)
		tw_fast_builder_end(&loop.spans, tw_branch_time(loop.branch - 1),
				    tw_is_measured(loop.branch - 1));
	return loop.branch;
}

__attribute__((flatten)) const struct tw_branch *tw_fast_path_run(struct tw_call_stack *stack,
								  const struct tw_branch *first,
								  const struct tw_branch *end)
{
	const struct tw_builder *builder = stack->builder;
	if (!tw_fast_builder_allows(builder, first->time, end[-1].time))
		return first;
	if (stack->surveying)
		return take_all(stack, first, end, TW_PASS_SUMS, true);
	switch (builder->order.pass) {
	case TW_PASS_SUMS:
		return take_all(stack, first, end, TW_PASS_SUMS, false);
	case TW_PASS_SUMMARY:
		return take_all(stack, first, end, TW_PASS_SUMMARY, false);
	case TW_PASS_ANY_ORDER:
		return take_all(stack, first, end, TW_PASS_ANY_ORDER, false);
	case TW_PASS_FIRST:
		return take_all(stack, first, end, TW_PASS_FIRST, false);
	default: // TW_PASS_WHOLE differs only once the window is full
		return take_all(stack, first, end, TW_PASS_SECOND, false);
	}
}
