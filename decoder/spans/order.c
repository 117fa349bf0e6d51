#include "decoder/spans/order.h"

#include "decoder/functions.h"

#include <string.h>

// Trace of this size holds some 30,000 calls, and a million at the very most.
enum { MAX_WHOLE_BYTES = 128 << 10 };

bool tw_order_needs_two_passes(const struct tw_track *track)
{
	return track->bytes > MAX_WHOLE_BYTES;
}

static int compare_long_spans(const void *a, const void *b)
{
	return TW_COMPARE(((const struct tw_long_span *)a)->sequence,
			  ((const struct tw_long_span *)b)->sequence);
}

bool tw_order_begin(struct tw_span_order *order, enum tw_pass pass, struct tw_trigger_match trigger)
{
	order->pass = pass;
	order->trigger = trigger;
	order->first = order->opened = order->segment_first = order->segment_callers = 0;
	order->window.len = order->batches.len = order->released = 0;
	order->next_long = order->next_group = order->in_group = 0;
	order->next_uncertain = 0;
	if (pass == TW_PASS_SECOND) {
		tw_vec_sort(&order->long_spans, compare_long_spans);
		tw_sort_unique(&order->uncertain);
	} else {
		tw_window_log_free(&order->log);
		order->logging = pass == TW_PASS_FIRST && order->log_limit;
		order->uncertain.len = 0;
		order->long_spans.len = order->inferred.len = order->groups.len = 0;
		order->trigger_id = order->last_id = 0;
		order->trigger_complete = false;
	}
	if (pass > TW_PASS_SUMMARY && !tw_vec_reserve(&order->window, TW_ORDER_WINDOW))
		return false;
	// The slots of long spans are logged too, though nothing has been written there.
	if (pass == TW_PASS_FIRST && order->logging)
		memset(order->window.items, 0, TW_ORDER_WINDOW * sizeof(struct tw_span));
	return true;
}

void tw_order_free(struct tw_span_order *order)
{
	tw_vec_free(&order->window);
	tw_vec_free(&order->batches);
	tw_vec_free(&order->long_spans);
	tw_vec_free(&order->inferred);
	tw_vec_free(&order->groups);
	tw_vec_free(&order->uncertain);
	tw_window_log_free(&order->log);
}

static bool add_batch(struct tw_span_order *order, struct tw_span *spans, size_t len)
{
	return !len || tw_vec_push(&order->batches, (struct tw_span_batch){ spans, len });
}

// Until now, depths have counted from the segment's first frame, with its callers below zero.
static bool release_spans(struct tw_span_order *order, struct tw_span *spans, size_t len,
			  uint32_t callers)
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
	return add_batch(order, spans, shown);
}

static bool release_callers(struct tw_span_order *order, const struct tw_caller_group *group)
{
	// They were inferred from the inside out.
	struct tw_span *callers = &order->inferred.items[group->first_caller];
	for (size_t i = 0, j = group->callers - 1; i < j; i++, j--) {
		struct tw_span swapped = callers[i];
		callers[i] = callers[j];
		callers[j] = swapped;
	}
	return release_spans(order, callers, group->callers, group->callers);
}

// Completes the window, up to the sequence number `end`, with what the first pass found out late.
static void complete_window(struct tw_span_order *order, uint64_t end)
{
	for (; order->next_long < order->long_spans.len; order->next_long++) {
		const struct tw_long_span *known = &order->long_spans.items[order->next_long];
		if (known->sequence >= end)
			break;
		order->window.items[known->sequence - order->first] = known->span;
	}
	struct tw_span *spans = order->window.items;
	size_t len = end - order->first;
	for (; len && order->next_uncertain < order->uncertain.len; order->next_uncertain++) {
		uint64_t id = order->uncertain.items[order->next_uncertain];
		if (id > spans[len - 1].id)
			break;
		size_t count = tw_count_up_to(spans, len, sizeof(*spans), id);
		if (count && spans[count - 1].id == id)
			spans[count - 1].flags |= TW_SPAN_UNCERTAIN;
	}
}

// Releases the spans whose sequence numbers are below `end`, and the inferred callers among them.
static bool release_by_entry(struct tw_span_order *order, uint64_t end)
{
	complete_window(order, end);
	for (uint64_t at = order->first;;) {
		const struct tw_caller_group *group =
			order->next_group < order->groups.len
				? &order->groups.items[order->next_group]
				: NULL;
		uint64_t edge = !group ? UINT64_MAX : order->in_group ? group->end : group->first;
		uint64_t stop = TW_MIN(edge, end);
		if (!release_spans(order, order->window.items + (at - order->first), stop - at,
				   group && order->in_group ? group->callers : 0))
			return false;
		if (!group || stop != edge)
			return true;
		at = stop;
		if (order->in_group)
			order->next_group++;
		else if (!release_callers(order, group))
			return false;
		order->in_group = !order->in_group;
	}
}

bool tw_order_release(struct tw_span_order *order, bool all)
{
	if (order->pass <= TW_PASS_ANY_ORDER)
		return add_batch(order, order->window.items, order->window.len);
	order->released = all ? order->opened - order->first : TW_ORDER_WINDOW;
	return order->pass == TW_PASS_FIRST ||
	       release_by_entry(order, order->first + order->released);
}

void tw_order_log(struct tw_span_order *order, double cycles_per_ns)
{
	order->logging = order->logging &&
			 tw_window_log_add(&order->log, order->log_limit, order->window.items,
					   order->released, cycles_per_ns);
	if (!order->logging)
		tw_window_log_free(&order->log);
}

bool tw_order_replay(struct tw_span_order *order, double *cycles_per_ns)
{
	const struct tw_logged_window *window =
		tw_window_log_take(&order->log, order->window.items);
	order->opened += window->spans;
	*cycles_per_ns = window->cycles_per_ns;
	return tw_order_release(order, true);
}

void tw_order_resume(struct tw_span_order *order)
{
	order->first += order->released;
	if (order->released)
		memmove(order->window.items, order->window.items + order->released,
			(order->opened - order->first) * sizeof(struct tw_span));
	order->window.len = order->batches.len = order->released = 0;
}

bool tw_order_reserve(struct tw_span_order *order)
{
	if (order->pass <= TW_PASS_ANY_ORDER)
		return true;
	size_t slot = order->opened - order->first;
	if (!tw_vec_reserve(&order->window, slot + 1))
		return false;
	if (order->logging)
		order->window.items[slot] = (struct tw_span){ 0 };
	return true;
}

static bool is_first_look(const struct tw_span_order *order)
{
	return order->pass == TW_PASS_WHOLE || order->pass == TW_PASS_FIRST;
}

struct tw_span *tw_order_slot(struct tw_span_order *order, uint64_t sequence)
{
	if (order->pass == TW_PASS_ANY_ORDER)
		return tw_vec_reserve(&order->window, order->window.len + 1)
			       ? &order->window.items[order->window.len++]
			       : NULL;
	if (sequence - order->first < order->opened - order->first)
		return &order->window.items[sequence - order->first];
	if (!is_first_look(order))
		return &order->discarded;
	if (sequence & TW_SEQUENCE_INFERRED)
		return &order->inferred.items[sequence & ~TW_SEQUENCE_INFERRED];
	if (!tw_vec_push(&order->long_spans, (struct tw_long_span){ .sequence = sequence }))
		return NULL;
	return &tw_vec_last(&order->long_spans)->span;
}

bool tw_order_add_inferred(struct tw_span_order *order, uint64_t *sequence)
{
	*sequence = TW_SEQUENCE_INFERRED | order->inferred.len;
	order->segment_callers++;
	if (!is_first_look(order))
		return true;
	struct tw_caller_group group = { order->segment_first, 0, order->inferred.len, 0 };
	if ((order->segment_callers == 1 && !tw_vec_push(&order->groups, group)) ||
	    !tw_vec_push(&order->inferred, order->discarded))
		return false;
	tw_vec_last(&order->groups)->callers++;
	return true;
}

void tw_order_end_segment(struct tw_span_order *order)
{
	if (order->segment_callers && is_first_look(order))
		tw_vec_last(&order->groups)->end = order->opened;
	order->segment_first = order->opened;
	order->segment_callers = 0;
}

bool tw_order_add_uncertain(struct tw_span_order *order, uint64_t id)
{
	return tw_vec_push(&order->uncertain, id);
}

// A gap or a span without a start may show where the trigger's own return is not in the trace.
static void consider_lost_trigger(struct tw_span_order *order, const struct tw_span *span)
{
	if (tw_function_is_gap(span->function)) {
		// A call that ends where a gap begins has returned inside it.
		if (order->last_id && order->last_end == span->start) {
			order->trigger_id = order->last_id;
			order->trigger_complete = true;
		}
	} else if (!order->last_id && span->function >= TW_FUNCTION_FIRST &&
		   !(span->flags & TW_SPAN_CUT_END)) {
		// If it made a tail call before the trace began, only the target is seen to return.
		order->trigger_id = span->id;
	}
}

void tw_order_consider_trigger(struct tw_span_order *order, const struct tw_span *span)
{
	if (!is_first_look(order) || order->trigger.function == UINT32_MAX)
		return;
	bool complete = !(span->flags & TW_SPAN_CUT_END);
	if (span->function != order->trigger.function) {
		if (!order->trigger.at_entry)
			consider_lost_trigger(order, span);
		return;
	}
	order->last_id = span->id;
	order->last_end = span->end;
	// Of recursive calls, the outermost ends last and the innermost is entered last.
	if (order->trigger.at_entry ? span->id > order->trigger_id
				    : complete || !order->trigger_complete) {
		order->trigger_id = span->id;
		order->trigger_complete = complete;
	}
}
