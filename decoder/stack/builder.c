#include "decoder/stack/builder.h"

#include "base/limits.h"
#include "decoder/stack/order.h"

#include <string.h>

#define unlikely(condition) __builtin_expect(!!(condition), false)

bool tw_builder_begin(struct tw_builder *builder, const struct tw_stretch *stretch)
{
	const struct tw_track *track = stretch->track;
	struct tw_order_state *order = builder->order;
	struct tw_trigger_watch watch = { 0 };
	if (builder->failed || !order->watch(order->timeline, track, &watch, builder->err) ||
	    !tw_order_begin(order, stretch, builder->err))
		return !(builder->failed = true);
	order->trigger_at_entry = watch.at_entry;
	builder->trigger = watch.function;
	builder->now = (struct tw_moment){ track->start, track->start, track->start };
	builder->drift = 0;
	builder->instructions = builder->next_id = builder->estimated = 0;
	builder->from = stretch->from;
	builder->until = stretch->until;
	builder->trims = stretch->from > track->start || stretch->until != TW_TIME_MAX;
	tw_builder_seek(builder, track->position);
	tw_builder_cut(builder);
	return true;
}

bool tw_builder_end(struct tw_builder *builder, const struct tw_totals *totals)
{
	tw_builder_cut(builder);
	builder->failed = builder->failed || !tw_order_end(builder->order, totals, builder->err);
	return !builder->failed;
}

void tw_builder_free(struct tw_builder *builder)
{
	tw_vec_free(&builder->stack);
	tw_vec_free(&builder->books);
}

void tw_builder_seek(struct tw_builder *builder, uint64_t position)
{
	builder->next_id = TW_MAX(builder->next_id, position * TW_IDS_PER_BYTE + 1);
}

static tw_time clamp(const struct tw_builder *builder, tw_time time)
{
	return TW_MIN(TW_MAX(time, builder->from), builder->until);
}

uint64_t tw_builder_instructions_inside(const struct tw_builder *builder, tw_time time,
					uint64_t instructions)
{
	tw_time before = builder->now.time;
	if (time <= before)
		return before == clamp(builder, before) ? instructions : 0;
	return (unsigned __int128)instructions * (clamp(builder, time) - clamp(builder, before)) /
	       (time - before);
}

// Makes room for one more open span of a function.
static bool prepare(struct tw_builder *builder, uint32_t function)
{
	if (builder->failed)
		return false;
	if (builder->stack.len >= TW_MAX_DEPTH)
		tw_error_set(builder->err, TW_LIMIT,
			     "read a shorter stretch with --from and --until, or use 'branches'",
			     "calls nest deeper than the limit of %s",
			     tw_show_count(TW_MAX_DEPTH).text);
	else if (!tw_vec_reserve(&builder->stack, builder->stack.len + 1) ||
		 !tw_vec_fill(&builder->books, (size_t)function + 1))
		(void)tw_fail_memory(builder->err);
	else
		return true;
	builder->failed = true;
	return false;
}

// Counts one more open span of a function, and gives the time that its closed ones cover.
static inline tw_time book_open(struct tw_builder *builder, uint32_t function)
{
	struct tw_function_books *books = &builder->books.items[function];
	if (books->segment != builder->segment)
		*books = (struct tw_function_books){ .segment = builder->segment };
	books->open++;
	return books->covered;
}

static inline bool take_ordinal(struct tw_builder *builder, uint64_t *ordinal)
{
	struct tw_order_state *order = builder->order;
	if (order->pass != TW_PASS_ANY_ORDER &&
	    unlikely(order->opened - order->first >= TW_ORDER_WINDOW) &&
	    !tw_order_make_room(order, builder->err))
		return !(builder->failed = true);
	*ordinal = order->opened++;
	return true;
}

void tw_builder_open(struct tw_builder *builder, uint32_t function, uint32_t flags,
		     uint64_t call_site)
{
	uint64_t ordinal;
	if (unlikely(builder->failed | (builder->stack.len == builder->stack.cap) |
		     (builder->stack.len >= TW_MAX_DEPTH) | (function >= builder->books.len)) &&
	    !prepare(builder, function))
		return;
	if (!take_ordinal(builder, &ordinal))
		return;
	builder->stack.items[builder->stack.len++] = (struct tw_open_span){
		.start = builder->now,
		.drift = builder->drift,
		.covered = book_open(builder, function),
		.id = builder->next_id++,
		.ordinal = ordinal,
		.call_site = call_site,
		.first_instruction = builder->instructions,
		.function = function,
		.flags = flags | builder->estimated,
	};
}

// Where the ending span goes. Null after a failure.
static inline struct tw_span *slot_for(struct tw_builder *builder, uint64_t ordinal)
{
	struct tw_order_state *order = builder->order;
	if (order->pass == TW_PASS_ANY_ORDER) {
		if (unlikely(order->window.len == TW_ORDER_BATCH) &&
		    !tw_order_make_room(order, builder->err))
			return NULL;
		return &order->window.items[order->window.len++];
	}
	if (ordinal - order->first < order->opened - order->first)
		return order->pass == TW_PASS_SURVEY ? &order->unwanted
						     : &order->window.items[ordinal - order->first];
	struct tw_span *slot = tw_order_late_slot(order, ordinal);
	if (!slot)
		(void)tw_fail_memory(builder->err);
	return slot;
}

// Moves a span's edges inside --from and --until, and gives the flags that this earns it.
static uint32_t trim(const struct tw_builder *builder, struct tw_moment *start,
		     struct tw_moment *end)
{
	tw_time from = builder->from, until = builder->until;
	uint32_t flags = 0;
	if (end->time < from || start->time > until || (start->time < from && end->time == from) ||
	    (start->time == until && end->time > until))
		flags |= TW_SPAN_HIDDEN;
	if (start->time != clamp(builder, start->time)) {
		start->time = start->min = start->max = clamp(builder, start->time);
		flags |= TW_SPAN_CUT_START;
	}
	if (end->time != clamp(builder, end->time)) {
		end->time = end->min = end->max = clamp(builder, end->time);
		flags |= TW_SPAN_CUT_END;
	}
	return flags;
}

void tw_builder_close(struct tw_builder *builder, uint32_t flags)
{
	if (unlikely(!builder->stack.len))
		return;
	struct tw_open_span *open = &builder->stack.items[--builder->stack.len];
	struct tw_span *span = builder->failed ? NULL : slot_for(builder, open->ordinal);
	if (unlikely(!span)) {
		builder->failed = true;
		return;
	}
	struct tw_moment end = builder->now;
	if (unlikely(builder->trims)) {
		struct tw_moment trimmed = end;
		flags |= trim(builder, &open->start, &trimmed);
		end = trimmed;
	}
	tw_time duration = end.time - open->start.time;
	tw_time drift = builder->drift - open->drift;
	tw_time least = end.min - open->start.max - drift, most = end.max - open->start.min + drift;
	uint64_t instructions = builder->instructions - open->first_instruction;
	struct tw_function_books *books = &builder->books.items[open->function];
	struct tw_order_state *order = builder->order;
	*span = (struct tw_span){
		.id = open->id,
		.start = open->start.time,
		.end = end.time,
		.duration_min = TW_MIN(TW_MAX(least, 0), duration),
		.duration_max = TW_MAX(most, duration),
		.self = duration - open->children,
		.unique = duration - (books->covered - open->covered),
		.first_instruction = open->first_instruction,
		.instructions = instructions,
		.self_instructions = instructions - open->child_instructions,
		.call_site = open->call_site,
		.function = open->function,
		.depth = builder->stack.len - order->segment_callers,
		.flags = open->flags | flags | (builder->estimated ? TW_SPAN_END_ESTIMATED : 0),
	};
	books->covered = open->covered + duration;
	books->open--;
	struct tw_open_span *parent = builder->stack.len ? open - 1 : &builder->outside;
	parent->children += duration;
	parent->child_instructions += instructions;
	if (unlikely(open->function == builder->trigger))
		tw_order_consider_trigger(order, span);
	if (unlikely(flags & TW_SPAN_HIDDEN) && order->pass == TW_PASS_ANY_ORDER)
		order->window.len--;
}

void tw_builder_close_to(struct tw_builder *builder, size_t depth, uint32_t flags)
{
	while (builder->stack.len > depth)
		tw_builder_close(builder, flags);
}

void tw_builder_rename(struct tw_builder *builder, uint32_t function)
{
	if (!builder->stack.len || !prepare(builder, function))
		return;
	struct tw_open_span *open = tw_vec_last(&builder->stack);
	builder->books.items[open->function].open--;
	open->function = function;
	open->covered = book_open(builder, function);
}

bool tw_builder_retract(struct tw_builder *builder)
{
	if (!builder->stack.len ||
	    tw_vec_last(&builder->stack)->ordinal + 1 != builder->order->opened)
		return false;
	builder->books.items[builder->stack.items[--builder->stack.len].function].open--;
	builder->order->opened--;
	builder->next_id--;
	return true;
}

void tw_builder_reveal(struct tw_builder *builder, uint32_t function, uint32_t flags)
{
	struct tw_open_span caller = builder->outside;
	if (!prepare(builder, function) ||
	    !tw_order_reveal(builder->order, &caller.ordinal, builder->err)) {
		builder->failed = true;
		return;
	}
	book_open(builder, function);
	caller.id = builder->next_id++;
	caller.function = function;
	caller.flags |= flags | TW_SPAN_CUT_START;
	struct tw_open_span *stack = builder->stack.items;
	memmove(stack + 1, stack, builder->stack.len++ * sizeof(*stack));
	stack[0] = caller;
	builder->outside.children = 0;
	builder->outside.child_instructions = 0;
}

void tw_builder_cut(struct tw_builder *builder)
{
	tw_builder_close_to(builder, 0, TW_SPAN_CUT_END);
	tw_order_cut(builder->order);
	builder->segment++;
	builder->outside = (struct tw_open_span){
		.start = builder->now,
		.drift = builder->drift,
		.first_instruction = builder->instructions,
		.flags = builder->estimated,
	};
}
