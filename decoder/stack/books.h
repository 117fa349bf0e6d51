/* books.h: the builder's arithmetic for one span, inline, as it runs for every call and return.
 *
 * The "quickly" functions do the common cases of their builder.h counterparts, for a builder that
 * has not failed. When they return false they have done nothing. */
#pragma once

#include "base/limits.h"
#include "decoder/stack/builder.h"
#include "decoder/stack/order.h"

// Counts one more open span of a function, and gives the time that its closed ones cover.
static inline tw_time tw_books_count(struct tw_builder *builder, uint32_t function)
{
	struct tw_function_books *books = &builder->books.items[function];
	if (books->segment != builder->segment)
		*books = (struct tw_function_books){ .segment = builder->segment };
	books->open++;
	return books->covered;
}

static inline void tw_books_open(struct tw_builder *builder, uint32_t function, uint32_t flags,
				 uint64_t call_site)
{
	// Field by field: for a compound literal, gcc would first clear it with a slow `rep stos`.
	struct tw_open_span *open = &builder->stack.items[builder->stack.len++];
	open->start.time = builder->now.time;
	open->start.min = builder->now.min;
	open->start.max = builder->now.max;
	open->drift = builder->drift;
	open->children = 0;
	open->covered = tw_books_count(builder, function);
	open->id = builder->next_id++;
	open->ordinal = builder->order->opened++;
	open->call_site = call_site;
	open->first_instruction = builder->instructions;
	open->child_instructions = 0;
	open->function = function;
	open->flags = flags | builder->estimated;
}

static inline bool tw_books_open_quickly(struct tw_builder *builder, uint32_t function,
					 uint64_t call_site)
{
	if (builder->stack.len >= TW_MIN(builder->stack.cap, TW_MAX_DEPTH) ||
	    function >= builder->books.len || tw_order_is_full(builder->order))
		return false;
	tw_books_open(builder, function, 0, call_site);
	return true;
}

// The function must have its books already.
static inline void tw_books_rename(struct tw_builder *builder, uint32_t function)
{
	struct tw_open_span *open = tw_vec_last(&builder->stack);
	builder->books.items[open->function].open--;
	open->function = function;
	open->covered = tw_books_count(builder, function);
}

static inline void tw_books_describe(const struct tw_builder *builder,
				     const struct tw_open_span *open, struct tw_moment end,
				     uint32_t flags, struct tw_span *span)
{
	tw_time duration = end.time - open->start.time;
	tw_time drift = builder->drift - open->drift;
	tw_time least = end.min - open->start.max - drift, most = end.max - open->start.min + drift;
	uint64_t instructions = builder->instructions - open->first_instruction;
	*span = (struct tw_span){
		.id = open->id,
		.start = open->start.time,
		.end = end.time,
		.duration_min = TW_MIN(TW_MAX(least, 0), duration),
		.duration_max = TW_MAX(most, duration),
		.self = duration - open->children,
		.unique = duration - (builder->books.items[open->function].covered - open->covered),
		.first_instruction = builder->instructions_before + open->first_instruction,
		.instructions = instructions,
		.self_instructions = instructions - open->child_instructions,
		.call_site = open->call_site,
		.function = open->function,
		.depth = builder->stack.len - builder->order->segment_callers,
		.flags = open->flags | flags | (builder->estimated ? TW_SPAN_END_ESTIMATED : 0),
	};
}

// Credits a span that has ended to its function and to its parent.
static inline void tw_books_credit(struct tw_builder *builder, struct tw_open_span *open,
				   tw_time end)
{
	struct tw_function_books *books = &builder->books.items[open->function];
	books->covered = open->covered + (end - open->start.time);
	books->open--;
	struct tw_open_span *parent = builder->stack.len ? open - 1 : &builder->outside;
	parent->children += end - open->start.time;
	parent->child_instructions += builder->instructions - open->first_instruction;
}

// There must be an open span.
static inline bool tw_books_close_quickly(struct tw_builder *builder, uint32_t flags)
{
	struct tw_open_span *open = tw_vec_last(&builder->stack);
	struct tw_order_state *order = builder->order;
	bool any_order = order->pass == TW_PASS_ANY_ORDER;
	uint64_t slot = any_order ? order->window.len : open->ordinal - order->first;
	uint64_t slots = any_order ? TW_ORDER_BATCH : order->opened - order->first;
	if (slot >= slots || builder->trims || open->function == builder->trigger)
		return false;
	builder->stack.len--;
	order->window.len += any_order;
	if (order->pass != TW_PASS_SURVEY)
		tw_books_describe(builder, open, builder->now, flags, &order->window.items[slot]);
	tw_books_credit(builder, open, builder->now.time);
	return true;
}
