/* accounting.h: the builder's arithmetic for one span, inline, as it runs for every call and
 * return.
 *
 * The pass is an argument, so that a loop compiled for one does only that one's work. */
#pragma once

#include "decoder/spans/builder.h"
#include "decoder/spans/order.h"

// Where a builder stands, as a value that a loop can keep in registers.
struct tw_instant {
	struct tw_moment moment;
	uint64_t instructions;
	uint32_t estimated;
};

static inline struct tw_instant tw_books_now(const struct tw_builder *builder)
{
	return (struct tw_instant){ builder->now, builder->instructions, builder->estimated };
}

// Counts one more open span of a function, and gives the time that its closed ones cover.
static inline tw_time tw_books_count(struct tw_builder *builder, uint32_t function)
{
	struct tw_function_books *books = &builder->books.items[function];
	if (__builtin_expect(books->segment != builder->segment, false))
		*books = (struct tw_function_books){ .segment = builder->segment };
	books->open++;
	return books->covered;
}

// The function must have its books already, here and below.
static inline void tw_books_open(struct tw_builder *builder, enum tw_pass pass,
				 struct tw_open_span *open, struct tw_instant now,
				 uint32_t function, uint32_t flags, uint64_t call_site)
{
	// Field by field: for a compound literal, gcc would first clear it with a slow `rep stos`.
	open->start.time = now.moment.time;
	open->children = 0;
	open->first_instruction = now.instructions;
	open->child_instructions = 0;
	open->function = function;
	open->flags = flags;
	if (pass != TW_PASS_SUMS) {
		open->flags |= now.estimated;
		open->start.min = now.moment.min;
		open->start.max = now.moment.max;
		open->drift = builder->drift;
		open->call_site = call_site;
	}
	open->covered = tw_books_count(builder, function);
	open->id = builder->next_id++;
	open->ordinal = builder->order->opened++;
}

// The times and counts of a span that sums need.
static inline void tw_books_measure(const struct tw_builder *builder,
				    const struct tw_open_span *open, struct tw_instant end,
				    struct tw_span *span)
{
	tw_time duration = end.moment.time - open->start.time;
	span->start = open->start.time;
	span->end = end.moment.time;
	span->self = duration - open->children;
	span->unique = duration - (builder->books.items[open->function].covered - open->covered);
	span->instructions = end.instructions - open->first_instruction;
	span->self_instructions = span->instructions - open->child_instructions;
	span->function = open->function;
}

// `flags` tell at which ends it is cut.
static inline void tw_books_sum(const struct tw_builder *builder, const struct tw_open_span *open,
				struct tw_instant end, uint32_t flags)
{
	struct tw_span span;
	tw_books_measure(builder, open, end, &span);
	span.flags = flags;
	tw_cost_add(&builder->order->sums->items[span.function], &span, span.unique);
}

// `level` is its index in the builder's stack.
static inline void tw_books_describe(const struct tw_builder *builder,
				     const struct tw_open_span *open, size_t level,
				     struct tw_instant end, uint32_t flags, struct tw_span *span)
{
	tw_time duration = end.moment.time - open->start.time;
	tw_time drift = builder->drift - open->drift;
	span->duration_min = TW_MIN(TW_MAX(end.moment.min - open->start.max - drift, 0), duration);
	span->duration_max = TW_MAX(end.moment.max - open->start.min + drift, duration);
	tw_books_measure(builder, open, end, span);
	span->flags = open->flags | flags | (end.estimated ? TW_SPAN_END_ESTIMATED : 0);
	span->id = open->id;
	span->first_instruction = builder->instructions_before + open->first_instruction;
	span->call_site = open->call_site;
	span->depth = level - builder->order->segment_callers;
}

// Credits a span that has ended to its function and to its parent.
static inline void tw_books_credit(struct tw_builder *builder, const struct tw_open_span *open,
				   struct tw_open_span *parent, struct tw_instant end)
{
	struct tw_function_books *books = &builder->books.items[open->function];
	tw_time duration = end.moment.time - open->start.time;
	parent->child_instructions += end.instructions - open->first_instruction;
	parent->children += duration;
	books->covered = open->covered + duration;
	books->open--;
}

// Ends a span that needs no trimming and has a parent, in the common cases. The caller takes it off
// the stack. When it returns false it has done nothing.
static inline bool tw_books_close_quickly(struct tw_builder *builder, enum tw_pass pass,
					  struct tw_open_span *open, size_t level,
					  struct tw_instant end)
{
	struct tw_order_state *order = builder->order;
	if (open->flags & TW_SPAN_CUT)
		return false;
	if (pass == TW_PASS_SUMS) {
		tw_books_sum(builder, open, end, 0);
	} else {
		bool any_order = pass == TW_PASS_ANY_ORDER;
		uint64_t slot = any_order ? order->window.len : open->ordinal - order->first;
		uint64_t slots = any_order ? TW_ORDER_BATCH : order->opened - order->first;
		if (slot >= slots || open->function == builder->trigger)
			return false;
		order->window.len += any_order;
		if (pass != TW_PASS_SURVEY)
			tw_books_describe(builder, open, level, end, 0, &order->window.items[slot]);
	}
	tw_books_credit(builder, open, open - 1, end);
	return true;
}
