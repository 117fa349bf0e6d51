#include "decoder/spans/order.h"

// Trace of this size holds some 30,000 calls, and a million at the very most.
enum { KEPT_BYTES = 128 << 10 };

bool tw_order_needs_survey(const struct tw_time_range *range)
{
	return range->track->bytes > KEPT_BYTES;
}

static enum tw_pass next_pass(const struct tw_order_state *order, const struct tw_time_range *range)
{
	if (order->order == TW_ANY_ORDER)
		return order->sink->sums ? TW_PASS_SUMS : TW_PASS_ANY_ORDER;
	if (!tw_order_needs_survey(range))
		return TW_PASS_KEEP;
	return order->pass == TW_PASS_SURVEY ? TW_PASS_REPLAY : TW_PASS_SURVEY;
}

static int compare_late(const void *a, const void *b)
{
	return TW_COMPARE(((const struct tw_late_span *)a)->ordinal,
			  ((const struct tw_late_span *)b)->ordinal);
}

bool tw_order_begin(struct tw_order_state *order, const struct tw_time_range *range,
		    struct tw_error *err)
{
	order->pass = next_pass(order, range);
	order->sums = order->pass == TW_PASS_SUMS ? order->sink->sums : NULL;
	order->track = range->track;
	order->first = order->opened = order->segment_first = order->segment_callers = 0;
	order->window.len = order->next_late = order->next_enclosure = 0;
	order->enclosed = false;
	if (order->pass == TW_PASS_REPLAY) {
		tw_vec_sort(&order->late, compare_late);
	} else {
		order->late.len = order->revealed.len = order->enclosures.len = 0;
		order->trigger_id = 0;
		order->trigger_complete = false;
	}
	if (!tw_vec_reserve(&order->window, TW_ORDER_WINDOW))
		return tw_fail_memory(err);
	const struct tw_span_sink *sink = order->sink;
	return order->pass == TW_PASS_SURVEY || !sink->begin ||
	       sink->begin(sink->context, order->track, err);
}

static bool deliver(const struct tw_order_state *order, const struct tw_span *spans, size_t len,
		    struct tw_error *err)
{
	return !len || !order->sink->spans ||
	       order->sink->spans(order->sink->context, spans, len, err);
}

// Until now, depths have counted from the segment's first frame, with its callers below zero.
static bool finish(const struct tw_order_state *order, struct tw_span *spans, size_t len,
		   uint32_t callers, struct tw_error *err)
{
	size_t shown = 0;
	for (size_t i = 0; i < len; i++) {
		spans[i].depth += callers;
		if (spans[i].id == order->trigger_id)
			spans[i].flags |= TW_SPAN_TRIGGER;
		if (spans[i].flags & TW_SPAN_HIDDEN)
			continue;
		if (shown != i)
			spans[shown] = spans[i];
		shown++;
	}
	return deliver(order, spans, shown, err);
}

static bool finish_callers(struct tw_order_state *order, const struct tw_enclosure *enclosure,
			   struct tw_error *err)
{
	// They were found from the inside out.
	struct tw_span *callers = &order->revealed.items[enclosure->first_caller];
	for (size_t i = 0, j = enclosure->callers - 1; i < j; i++, j--) {
		struct tw_span swapped = callers[i];
		callers[i] = callers[j];
		callers[j] = swapped;
	}
	return finish(order, callers, enclosure->callers, enclosure->callers, err);
}

static bool finish_window(struct tw_order_state *order, struct tw_error *err)
{
	for (; order->next_late < order->late.len; order->next_late++) {
		const struct tw_late_span *late = &order->late.items[order->next_late];
		if (late->ordinal >= order->opened)
			break;
		order->window.items[late->ordinal - order->first] = late->span;
	}
	for (uint64_t at = order->first;;) {
		const struct tw_enclosure *next =
			order->next_enclosure < order->enclosures.len
				? &order->enclosures.items[order->next_enclosure]
				: NULL;
		uint64_t edge = !next ? UINT64_MAX : order->enclosed ? next->end : next->first;
		uint64_t stop = TW_MIN(edge, order->opened);
		if (!finish(order, order->window.items + (at - order->first), stop - at,
			    next && order->enclosed ? next->callers : 0, err))
			return false;
		if (!next || stop != edge)
			return true;
		at = stop;
		if (order->enclosed)
			order->next_enclosure++;
		else if (!finish_callers(order, next, err))
			return false;
		order->enclosed = !order->enclosed;
	}
}

static bool flush(struct tw_order_state *order, struct tw_error *err)
{
	bool done = true;
	if (order->pass == TW_PASS_ANY_ORDER)
		done = deliver(order, order->window.items, order->window.len, err);
	else if (order->pass == TW_PASS_KEEP || order->pass == TW_PASS_REPLAY)
		done = finish_window(order, err);
	order->first = order->opened;
	order->window.len = 0;
	return done;
}

bool tw_order_make_room(struct tw_order_state *order, struct tw_error *err)
{
	if (order->pass != TW_PASS_KEEP)
		return flush(order, err);
	order->window.len = order->opened;
	return tw_vec_reserve(&order->window, order->opened + 1) || tw_fail_memory(err);
}

bool tw_order_end(struct tw_order_state *order, const struct tw_totals *totals,
		  struct tw_error *err)
{
	const struct tw_span_sink *sink = order->sink;
	return flush(order, err) && (order->pass == TW_PASS_SURVEY || !sink->end ||
				     sink->end(sink->context, order->track, totals, err));
}

void tw_order_free(struct tw_order_state *order)
{
	tw_vec_free(&order->window);
	tw_vec_free(&order->late);
	tw_vec_free(&order->revealed);
	tw_vec_free(&order->enclosures);
}

static bool remembers(const struct tw_order_state *order)
{
	return order->pass == TW_PASS_KEEP || order->pass == TW_PASS_SURVEY;
}

bool tw_order_reveal(struct tw_order_state *order, uint64_t *ordinal, struct tw_error *err)
{
	*ordinal = TW_ORDINAL_REVEALED | order->revealed.len;
	order->segment_callers++;
	if (!remembers(order))
		return true;
	struct tw_enclosure enclosure = { order->segment_first, 0, order->revealed.len, 0 };
	if ((order->segment_callers == 1 && !tw_vec_push(&order->enclosures, enclosure)) ||
	    !tw_vec_push(&order->revealed, order->unwanted))
		return tw_fail_memory(err);
	tw_vec_last(&order->enclosures)->callers++;
	return true;
}

void tw_order_cut(struct tw_order_state *order)
{
	if (order->segment_callers && remembers(order))
		tw_vec_last(&order->enclosures)->end = order->opened;
	order->segment_first = order->opened;
	order->segment_callers = 0;
}

struct tw_span *tw_order_late_slot(struct tw_order_state *order, uint64_t ordinal)
{
	if (!remembers(order))
		return &order->unwanted;
	if (ordinal & TW_ORDINAL_REVEALED)
		return &order->revealed.items[ordinal & ~TW_ORDINAL_REVEALED];
	if (!tw_vec_push(&order->late, (struct tw_late_span){ .ordinal = ordinal }))
		return NULL;
	return &tw_vec_last(&order->late)->span;
}

void tw_order_consider_trigger(struct tw_order_state *order, const struct tw_span *span)
{
	if (!remembers(order))
		return;
	// Of recursive calls, the outermost ends last and the innermost is entered last.
	bool complete = !(span->flags & TW_SPAN_CUT_END);
	if (order->trigger_at_entry ? span->id > order->trigger_id
				    : complete || !order->trigger_complete) {
		order->trigger_id = span->id;
		order->trigger_complete = complete;
	}
}
