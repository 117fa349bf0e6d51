#include "decoder/spans/builder.h"

#include "base/limits.h"
#include "decoder/spans/accounting.h"

#include <string.h>

bool tw_builder_begin(struct tw_builder *builder, const struct tw_time_range *range)
{
	const struct tw_track *track = range->track;
	struct tw_order_state *order = builder->order;
	struct tw_trigger_watch watch = { 0 };
	if (builder->failed || !order->watch(order->timeline, track, &watch, builder->err) ||
	    !tw_order_begin(order, range, builder->err))
		return !(builder->failed = true);
	order->trigger_at_entry = watch.at_entry;
	builder->trigger = watch.function;
	builder->now = (struct tw_moment){ track->start, track->start, track->start };
	builder->drift = 0;
	builder->instructions = builder->instructions_before = builder->next_id =
		builder->estimated = 0;
	builder->from = range->from;
	builder->until = range->until;
	builder->trims = range->from > track->start || range->until != TW_TIME_MAX;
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

// Of the instructions from now to `time`, those that ran before `edge`.
static uint64_t share_before(const struct tw_builder *builder, tw_time edge, tw_time time,
			     uint64_t instructions)
{
	tw_time now = builder->now.time;
	if (time <= now || edge <= now || edge >= time)
		return now < edge ? instructions : 0;
	return (unsigned __int128)instructions * (edge - now) / (time - now);
}

uint64_t tw_builder_instructions_inside(struct tw_builder *builder, tw_time time,
					uint64_t instructions)
{
	uint64_t early = share_before(builder, builder->from, time, instructions);
	builder->instructions_before += early;
	return share_before(builder, builder->until, time, instructions) - early;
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
		 !tw_vec_fill(&builder->books, (size_t)function + 1) ||
		 (builder->order->sums && !tw_vec_fill(builder->order->sums, builder->books.len)))
		(void)tw_fail_memory(builder->err);
	else
		return true;
	builder->failed = true;
	return false;
}

void tw_builder_open(struct tw_builder *builder, uint32_t function, uint32_t flags,
		     uint64_t call_site)
{
	struct tw_order_state *order = builder->order;
	if (!prepare(builder, function))
		return;
	if (tw_order_is_full(order, order->pass) && !tw_order_make_room(order, builder->err))
		builder->failed = true;
	else
		tw_books_open(builder, order->pass, &builder->stack.items[builder->stack.len++],
			      tw_books_now(builder), function, flags, call_site);
}

// Where the ending span goes. Null after a failure.
static struct tw_span *slot_for(struct tw_builder *builder, uint64_t ordinal)
{
	struct tw_order_state *order = builder->order;
	if (order->pass == TW_PASS_ANY_ORDER) {
		if (order->window.len == TW_ORDER_BATCH && !tw_order_make_room(order, builder->err))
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

// Gives the span its place in the order.
static bool hand_on(struct tw_builder *builder, const struct tw_open_span *open,
		    struct tw_instant end, uint32_t flags)
{
	struct tw_order_state *order = builder->order;
	if (order->pass == TW_PASS_SUMS) {
		if (!(flags & TW_SPAN_HIDDEN))
			tw_books_sum(builder, open, end, open->flags | flags);
		return true;
	}
	struct tw_span *span = slot_for(builder, open->ordinal);
	if (!span)
		return false;
	tw_books_describe(builder, open, builder->stack.len, end, flags, span);
	if (open->function == builder->trigger)
		tw_order_consider_trigger(order, span);
	if (flags & TW_SPAN_HIDDEN && order->pass == TW_PASS_ANY_ORDER)
		order->window.len--;
	return true;
}

void tw_builder_close(struct tw_builder *builder, uint32_t flags)
{
	if (!builder->stack.len)
		return;
	size_t level = --builder->stack.len;
	struct tw_open_span *open = &builder->stack.items[level];
	struct tw_instant end = tw_books_now(builder);
	if (builder->trims)
		flags |= trim(builder, &open->start, &end.moment);
	builder->failed = builder->failed || !hand_on(builder, open, end, flags);
	if (!builder->failed)
		tw_books_credit(builder, open, level ? open - 1 : &builder->outside, end);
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
	open->covered = tw_books_count(builder, function);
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
	tw_books_count(builder, function);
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
