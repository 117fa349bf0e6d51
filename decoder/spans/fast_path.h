/* fast_path.h: the builder's interface for a tight loop over ordinary calls and returns.
 *
 * The loop works on a local copy of the builder's hottest fields, which the compiler keeps in
 * registers, and calls no function but the accumulator's. Whatever is refused here goes through
 * builder.h instead, after tw_fast_builder_end. */
#pragma once

#include "base/limits.h"
#include "decoder/spans/accumulator.h"
#include "decoder/spans/builder.h"

struct tw_fast_builder {
	struct tw_builder *builder;
	enum tw_pass pass;     // a constant, so that a loop does only the work of its pass
	uint64_t instructions; // the loop counts these on
	struct tw_open_span *top;
	size_t depth, max_depth;
	tw_time trimmed_until; // a span that began by then is cut by --from
};

// Whether events from `first` to `last` can take the fast path: none of them needs trimming.
static inline bool tw_fast_builder_allows(const struct tw_builder *builder, tw_time first,
					  tw_time last)
{
	return builder->stack.len && first >= builder->now.time &&
	       (!builder->trims || (builder->now.time > builder->from && last < builder->until));
}

// The stack may grow by at most `room`.
static inline struct tw_fast_builder tw_fast_builder_begin(struct tw_builder *builder,
							   enum tw_pass pass, size_t room)
{
	size_t depth = builder->stack.len;
	return (struct tw_fast_builder){
		.builder = builder,
		.pass = pass,
		.instructions = builder->instructions,
		.top = tw_vec_last(&builder->stack),
		.depth = depth,
		.max_depth = TW_MIN(TW_MIN(builder->stack.cap, TW_MAX_DEPTH), depth + room),
		.trimmed_until = builder->trims ? builder->from : -1,
	};
}

// `when` is the time of the last event that the loop took.
static inline void tw_fast_builder_end(const struct tw_fast_builder *fast,
				       struct tw_bounded_time when, bool measured)
{
	fast->builder->stack.len = fast->depth;
	tw_builder_advance(fast->builder, when, measured, 0);
	fast->builder->instructions = fast->instructions;
}

static inline struct tw_instant tw_fast_builder_instant(const struct tw_fast_builder *fast,
							struct tw_bounded_time when, bool measured)
{
	bool estimated = fast->pass != TW_PASS_SUMS && !measured;
	return (struct tw_instant){ when, fast->instructions,
				    estimated ? TW_SPAN_START_ESTIMATED : 0 };
}

// Whether a span of the function can open, `deeper` levels below the top.
static inline bool tw_fast_builder_can_open(const struct tw_fast_builder *fast, uint32_t function,
					    size_t deeper)
{
	const struct tw_span_order *order = &fast->builder->order;
	return function < fast->builder->recursion.len &&
	       (!deeper || fast->depth < fast->max_depth) &&
	       (fast->pass <= TW_PASS_ANY_ORDER || order->opened - order->first < TW_ORDER_WINDOW);
}

static inline void tw_fast_builder_open(struct tw_fast_builder *fast, struct tw_instant now,
					uint32_t function, uint32_t flags, uint64_t call_site)
{
	fast->depth++;
	tw_account_open(fast->builder, fast->pass, ++fast->top, now, function, flags, call_site);
	if (fast->pass == TW_PASS_SUMS)
		__builtin_prefetch(&fast->builder->order.sums->items[function].self);
}

// Whether the top span can close. That may still fail where spans are stored.
static inline bool tw_fast_builder_can_close(const struct tw_fast_builder *fast)
{
	return fast->depth >= 2 && fast->top->start.time > fast->trimmed_until &&
	       !(fast->top->flags & TW_SPAN_CUT) &&
	       (fast->pass != TW_PASS_SUMMARY || !fast->builder->failed);
}

// Closes the top span. When it returns false it has done nothing.
static inline bool tw_fast_builder_close(struct tw_fast_builder *fast, struct tw_instant now)
{
	struct tw_builder *builder = fast->builder;
	struct tw_span_order *order = &builder->order;
	struct tw_open_span *open = fast->top;
	if (!tw_fast_builder_can_close(fast))
		return false;
	if (fast->pass == TW_PASS_SUMS) {
		tw_account_sum(builder, open, now, 0);
	} else if (fast->pass == TW_PASS_SUMMARY) {
		// A copy, so that `now` itself can stay in registers.
		struct tw_instant end = { { now.when.time, now.when.min, now.when.max },
					  now.instructions,
					  now.estimated };
		tw_accumulate_span(builder, fast->depth - 1, &end, 0);
	} else {
		bool any_order = fast->pass == TW_PASS_ANY_ORDER;
		uint64_t slot = any_order ? order->window.len : open->sequence - order->first;
		uint64_t slots = any_order ? TW_ORDER_BATCH : order->opened - order->first;
		if (slot >= slots || open->function == order->trigger.function)
			return false;
		order->window.len += any_order;
		if (fast->pass != TW_PASS_FIRST || order->logging)
			tw_account_describe(builder, open, fast->depth - 1, now, 0,
					    &order->window.items[slot]);
	}
	fast->depth--;
	tw_account_credit(builder, open, --fast->top, now);
	return true;
}

// The same for a return, which no tail call can follow.
static inline bool tw_fast_builder_return(struct tw_fast_builder *fast, struct tw_instant now)
{
	struct tw_open_span *open = fast->top;
	if (fast->pass != TW_PASS_SUMMARY || open->flags & (TW_SPAN_TAIL | TW_SPAN_HAS_GAP) ||
	    !tw_fast_builder_can_close(fast))
		return tw_fast_builder_close(fast, now);
	tw_accumulate_return(fast->builder, --fast->depth, now.when.time,
			     tw_uncertainty_of(&now.when), now.instructions);
	tw_account_credit(fast->builder, open, --fast->top, now);
	return true;
}

// For TW_PASS_SUMS: opens a span and closes it again, without storing it.
static inline void tw_fast_builder_add_leaf(struct tw_fast_builder *fast, struct tw_instant start,
					    struct tw_instant end, uint32_t function)
{
	struct tw_open_span open;
	tw_account_open(fast->builder, TW_PASS_SUMS, &open, start, function, 0, 0);
	tw_account_sum(fast->builder, &open, end, 0);
	tw_account_credit(fast->builder, &open, fast->top, end);
}
