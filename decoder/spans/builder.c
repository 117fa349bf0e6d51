#include "decoder/spans/builder.h"

#include "base/limits.h"
#include "base/wording.h"
#include "decoder/functions.h"
#include "decoder/spans/accumulator.h"

#include <string.h>

void tw_builder_begin(struct tw_builder *builder, const struct tw_time_range *range,
		      enum tw_pass pass, struct tw_trigger_match trigger)
{
	const struct tw_track *track = range->track;
	tw_builder_check(builder, tw_order_begin(&builder->order, pass, trigger));
	builder->now = (struct tw_bounded_time){ track->start, track->start, track->start };
	builder->drift = builder->gap_time = builder->estimated = 0;
	builder->instructions = builder->instructions_before = builder->next_id = 0;
	builder->from = range->from;
	builder->until = range->until;
	builder->trims = range->from > track->start || range->until != TW_TIME_MAX;
	tw_builder_seek(builder, track->position);
	tw_builder_cut(builder);
}

void tw_builder_free(struct tw_builder *builder)
{
	tw_vec_free(&builder->stack);
	tw_vec_free(&builder->recursion);
	tw_order_free(&builder->order);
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
static bool reserve(struct tw_builder *builder, uint32_t function)
{
	tw_costs *sums = builder->order.sums;
	if (!builder->failed && builder->stack.len >= TW_MAX_DEPTH)
		builder->failed = !tw_fail(
			builder->err, TW_LIMIT,
			TW_CLI_OR_LIBRARY(
				"read a shorter stretch with --from and --until, or use 'branches'",
				"read a shorter time with `from` and `until`, or read the branches"),
			"calls nest deeper than the limit of %s", tw_show_count(TW_MAX_DEPTH).text);
	return !builder->failed &&
	       tw_builder_check(builder,
				tw_vec_reserve(&builder->stack, builder->stack.len + 1) &&
					tw_order_reserve(&builder->order) &&
					tw_vec_fill(&builder->recursion, (size_t)function + 1) &&
					(!sums || tw_vec_fill(sums, builder->recursion.len)));
}

void tw_builder_open(struct tw_builder *builder, uint32_t function, uint32_t flags,
		     uint64_t call_site)
{
	if (reserve(builder, function))
		tw_account_open(builder, builder->order.pass,
				&builder->stack.items[builder->stack.len++],
				tw_builder_instant(builder), function, flags, call_site);
}

void tw_builder_open_gap(struct tw_builder *builder, uint32_t function)
{
	uint32_t marks = TW_SPAN_HAS_GAP |
			 (function == TW_FUNCTION_GAP + TW_GAP_OVERFLOW ? TW_SPAN_HAS_OVERFLOW : 0);
	builder->outside.flags |= marks | TW_SPAN_UNCERTAIN;
	// The spans below one that is marked are marked too.
	for (size_t depth = builder->stack.len; depth--;) {
		struct tw_open_span *open = &builder->stack.items[depth];
		if ((open->flags & marks) == marks)
			break;
		if (!(open->flags & TW_SPAN_HAS_GAP)) {
			open->gap_time = builder->gap_time;
			open->flags |= open->flags & TW_SPAN_RUNS_ONCE ? 0 : TW_SPAN_UNCERTAIN;
		}
		open->flags = (open->flags | marks) & ~TW_SPAN_RUNS_ONCE;
	}
	tw_builder_open(builder, function, 0, 0);
	builder->in_gap = true;
}

// Moves a span's edges inside --from and --until, and returns the flags that say so.
static uint32_t trim(const struct tw_builder *builder, struct tw_bounded_time *start,
		     struct tw_bounded_time *end)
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

// Stores a span that has ended, or adds it to the sums.
static bool store(struct tw_builder *builder, const struct tw_open_span *open,
		  struct tw_instant end, uint32_t flags)
{
	struct tw_span_order *order = &builder->order;
	if (order->pass == TW_PASS_SUMS) {
		if (!(flags & TW_SPAN_HIDDEN))
			tw_account_sum(builder, open, end, open->flags | flags);
		return true;
	}
	if (order->pass == TW_PASS_SUMMARY) {
		tw_accumulate_span(builder, builder->stack.len, &end, flags);
		return true;
	}
	struct tw_span *span = tw_order_slot(order, open->sequence);
	if (!span)
		return false;
	tw_account_describe(builder, open, builder->stack.len, end, flags, span);
	if (open->function == order->trigger.function || span->flags & TW_SPAN_CUT_START ||
	    tw_function_is_gap(open->function))
		tw_order_consider_trigger(order, span);
	if (flags & TW_SPAN_HIDDEN && order->pass == TW_PASS_ANY_ORDER)
		order->window.len--;
	return true;
}

void tw_builder_close(struct tw_builder *builder, uint32_t flags)
{
	if (!builder->stack.len)
		return;
	size_t depth = --builder->stack.len;
	struct tw_open_span *open = &builder->stack.items[depth];
	struct tw_instant end = tw_builder_instant(builder);
	if (builder->trims)
		flags |= trim(builder, &open->start, &end.when);
	if (builder->in_gap)
		builder->gap_time += end.when.time - open->start.time;
	builder->in_gap = false;
	if (!builder->failed && tw_builder_check(builder, store(builder, open, end, flags)))
		tw_account_credit(builder, open, depth ? open - 1 : &builder->outside, end);
}

void tw_builder_close_to(struct tw_builder *builder, size_t depth, uint32_t flags)
{
	while (builder->stack.len > depth)
		tw_builder_close(builder, flags);
}

void tw_builder_set_flags(struct tw_builder *builder, size_t depth, uint32_t set, uint32_t clear)
{
	if (depth < builder->stack.len)
		builder->stack.items[depth].flags =
			(builder->stack.items[depth].flags & ~clear) | set;
}

void tw_builder_rename(struct tw_builder *builder, uint32_t function)
{
	if (!builder->stack.len || !reserve(builder, function))
		return;
	struct tw_open_span *open = tw_vec_last(&builder->stack);
	if (builder->accumulator)
		tw_accumulate_forget(builder, open);
	builder->recursion.items[open->function].open--;
	open->function = function;
	open->covered = tw_account_recursion(builder, function);
}

bool tw_builder_undo_open(struct tw_builder *builder)
{
	if (!builder->stack.len ||
	    tw_vec_last(&builder->stack)->sequence + 1 != builder->order.opened)
		return false;
	if (builder->accumulator)
		tw_accumulate_forget(builder, tw_vec_last(&builder->stack));
	builder->recursion.items[builder->stack.items[--builder->stack.len].function].open--;
	builder->order.opened--;
	builder->next_id--;
	return true;
}

void tw_builder_infer_caller(struct tw_builder *builder, uint32_t function, uint32_t flags)
{
	struct tw_open_span caller = builder->outside;
	if (!reserve(builder, function) ||
	    !tw_builder_check(builder, tw_order_add_inferred(&builder->order, &caller.sequence)))
		return;
	tw_account_recursion(builder, function);
	caller.id = builder->next_id++;
	caller.function = function;
	caller.flags |= flags | TW_SPAN_CUT_START;
	struct tw_open_span *stack = builder->stack.items;
	memmove(stack + 1, stack, builder->stack.len++ * sizeof(*stack));
	stack[0] = caller;
	builder->outside.children = 0;
	builder->outside.child_instructions = 0;
	if (builder->accumulator)
		tw_accumulate_inferred_caller(builder);
}

void tw_builder_cut(struct tw_builder *builder)
{
	tw_builder_close_to(builder, 0, TW_SPAN_CUT_END);
	tw_order_end_segment(&builder->order);
	if (builder->accumulator)
		tw_accumulate_segment_end(builder);
	builder->segment++;
	builder->outside = (struct tw_open_span){
		.start = builder->now,
		.drift = builder->drift,
		.gap_time = builder->gap_time,
		.first_instruction = builder->instructions,
		.flags = builder->estimated,
	};
}
