#include "decoder/callstack/plain.h"

#include "base/limits.h"
#include "decoder/callstack/kernel_entry.h"
#include "decoder/spans/accounting.h"

enum { LOOKAHEAD = 8 }; // branches, in which time a place can come from the second cache

// What the loop keeps in registers. Frames and spans come and go together here.
struct run {
	struct tw_stack *stack;
	struct tw_builder *builder;
	enum tw_pass pass;
	const struct tw_branch *branch, *end;
	uint64_t instructions; // up to and with `branch`
	struct tw_frame *top;
	struct tw_open_span *open;
	size_t spans, most_spans;
	tw_time trimmed_until; // a span that began by then is cut by --from
};

static inline struct tw_instant now(const struct run *run)
{
	bool estimated = run->pass != TW_PASS_SUMS && !tw_is_measured(run->branch);
	return (struct tw_instant){ tw_moment_of(run->branch), run->instructions,
				    estimated ? TW_SPAN_START_ESTIMATED : 0 };
}

// Null if it has still to be looked up: the loop calls nothing.
static inline const struct tw_place *known_place(const struct run *run, uint64_t address)
{
	const struct tw_place *place = tw_place_probe(&run->stack->places, address);
	return place->view == run->stack->view ? place : NULL;
}

static inline bool can_enter(const struct run *run, const struct tw_place *place)
{
	return place && place->is_entry && place->kind == TW_PLACE_FUNCTION &&
	       place->function < run->builder->books.len;
}

// The place of the function that a branch leads to, if need be by way of a bound PLT entry, whose
// jump is then the next branch. Null for anything else.
static inline const struct tw_place *callee(const struct run *run, bool *by_plt)
{
	const struct tw_branch *next = run->branch + 1;
	const struct tw_place *place = known_place(run, run->branch->to);
	*by_plt = place && place->kind == TW_PLACE_PLT && place->is_entry && next < run->end &&
		  next->kind == TW_BRANCH_JUMP && next->from - place->low < place->size;
	if (*by_plt)
		place = known_place(run, next->to);
	return can_enter(run, place) ? place : NULL;
}

static inline void advance(struct run *run)
{
	run->instructions += (++run->branch)->instructions;
}

// Sets a frame's fields in place, as one built aside and then copied stalls store forwarding.
static inline void enter(struct tw_frame *frame, const struct tw_place *place)
{
	tw_frame_move(frame, place);
	frame->bias = place->bias;
	frame->function = place->function;
	frame->called = 0;
}

static inline bool close_span(struct run *run)
{
	return run->spans > 1 && run->open->start.time > run->trimmed_until &&
	       tw_books_close_quickly(run->builder, run->pass, run->open, run->spans - 1, now(run));
}

static inline bool take_call(struct run *run)
{
	bool by_plt;
	const struct tw_place *place = callee(run, &by_plt);
	if (!place || run->spans >= run->most_spans ||
	    tw_order_is_full(run->builder->order, run->pass))
		return false;
	struct tw_frame *caller = run->top, *frame = ++run->top;
	frame->return_address = run->branch->from + run->branch->len;
	caller->called |= tw_call_bit(frame->return_address);
	frame->inlined = NULL;
	frame->level = run->spans++;
	frame->roles = 0;
	enter(frame, place);
	tw_books_open(run->builder, run->pass, ++run->open, now(run), frame->function, 0,
		      run->branch->from - caller->bias);
	if (run->pass == TW_PASS_SUMS)
		__builtin_prefetch(&run->builder->order->sums->items[frame->function].self);
	if (by_plt)
		advance(run);
	return true;
}

static inline bool take_return(struct run *run)
{
	if (run->top->return_address != run->branch->to || run->top->roles || !close_span(run))
		return false;
	run->top--;
	run->open--;
	run->spans--;
	return true;
}

// Whether a jump to a function's entry can be nothing but a tail call.
static inline bool is_tail_call(const struct run *run)
{
	const struct tw_place *origin = known_place(run, run->top->low);
	return origin && origin->kind == TW_PLACE_FUNCTION &&
	       (!(run->branch->flags & TW_BRANCH_INDIRECT) ||
		(origin->never_switches && run->branch->to != run->top->return_address));
}

static inline bool take_jump(struct run *run)
{
	if (!tw_frame_is_left(run->top, run->branch))
		return true;
	bool by_plt;
	const struct tw_place *place = callee(run, &by_plt);
	if (!place || run->top->roles || place->function == run->top->function ||
	    !is_tail_call(run) || tw_order_is_full(run->builder->order, run->pass))
		return false;
	// A PLT entry that is jumped to counts as part of the function that jumped.
	struct run after = *run;
	if (by_plt)
		advance(&after);
	if (!close_span(&after))
		return false;
	*run = after;
	enter(run->top, place);
	tw_books_open(run->builder, run->pass, run->open, now(run), run->top->function,
		      TW_SPAN_TAIL, run->open->call_site);
	return true;
}

static inline bool take(struct run *run)
{
	if (!tw_frame_holds(run->top, run->branch->from))
		return false;
	if (run->branch->kind == TW_BRANCH_CALL)
		return take_call(run);
	if (run->branch->kind == TW_BRANCH_RETURN)
		return take_return(run);
	return run->branch->kind <= TW_BRANCH_TAKEN && take_jump(run);
}

static inline const struct tw_branch *take_all(struct tw_stack *stack,
					       const struct tw_branch *first,
					       const struct tw_branch *end, enum tw_pass pass)
{
	struct tw_builder *builder = stack->builder;
	size_t spans = builder->stack.len, more_frames = stack->frames.cap - stack->frames.len;
	struct run run = {
		.stack = stack,
		.builder = builder,
		.pass = pass,
		.branch = first,
		.end = end,
		.instructions = builder->instructions,
		.top = stack->top,
		.open = tw_vec_last(&builder->stack),
		.spans = spans,
		.most_spans = TW_MIN(TW_MIN(builder->stack.cap, TW_MAX_DEPTH), spans + more_frames),
		.trimmed_until = builder->trims ? builder->from : -1,
	};
	for (; run.branch < end; run.branch++) {
		if (run.branch + LOOKAHEAD < end)
			__builtin_prefetch(tw_place_slot(&stack->places, run.branch[LOOKAHEAD].to));
		run.instructions += run.branch->instructions;
		if (!take(&run)) {
			run.instructions -= run.branch->instructions;
			break;
		}
	}
	stack->top = run.top;
	stack->frames.len += run.spans - spans;
	builder->stack.len = run.spans;
	if (run.branch > first)
		tw_builder_advance(builder, tw_moment_of(run.branch - 1),
				   tw_is_measured(run.branch - 1), 0);
	builder->instructions = run.instructions;
	return run.branch;
}

static bool is_untrimmed(const struct tw_builder *builder, tw_time until)
{
	return !builder->trims || (builder->now.time > builder->from && until < builder->until);
}

__attribute__((flatten)) const struct tw_branch *tw_follow_plainly(struct tw_stack *stack,
								   const struct tw_branch *first,
								   const struct tw_branch *end)
{
	const struct tw_builder *builder = stack->builder;
	if (!builder->stack.len || stack->parked.len || first->time < builder->now.time ||
	    !is_untrimmed(builder, end[-1].time))
		return first;
	switch (builder->order->pass) {
	case TW_PASS_SUMS:
		return take_all(stack, first, end, TW_PASS_SUMS);
	case TW_PASS_ANY_ORDER:
		return take_all(stack, first, end, TW_PASS_ANY_ORDER);
	case TW_PASS_SURVEY:
		return take_all(stack, first, end, TW_PASS_SURVEY);
	default: // keeping differs from a replay only once the window is full
		return take_all(stack, first, end, TW_PASS_REPLAY);
	}
}
