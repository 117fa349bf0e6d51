/* call_list.c: selects calls by depth and duration, and sorts them. */
#include "analysis/profile/call_list.h"

// Whether the filter selects no calls itself, and one of its snapshots may have a trigger call.
static bool may_default_to_triggers(const struct tw_recording *recording,
				    const struct tw_filter *filter)
{
	if (filter->function || filter->call != TW_CALL_ANY || filter->from || filter->until)
		return false;
	for (size_t i = 0; i < recording->snapshots.len; i++) {
		enum tw_reason reason = recording->snapshots.items[i].reason;
		if ((!filter->snapshot || filter->snapshot == i + 1) &&
		    (reason == TW_REASON_TRIGGER || reason == TW_REASON_SLOW))
			return true;
	}
	return false;
}

static void open_spans(struct tw_call_list *list)
{
	struct tw_filter filter = *list->filter;
	if (list->only_triggers)
		filter.call = TW_CALL_TRIGGER;
	tw_spans_close(&list->spans);
	list->spans = tw_spans_open(list->timeline, &filter, TW_BY_ENTRY, list->err);
}

static bool next_track(struct tw_call_list *list)
{
	list->open.len = 0;
	while (!tw_spans_next_track(&list->spans)) {
		list->failed |= list->spans.failed;
		if (list->failed || list->count || !list->only_triggers)
			return false;
		list->only_triggers = false;
		open_spans(list);
	}
	return true;
}

static const struct tw_listed_call *next_by_start(struct tw_call_list *list)
{
	while (!list->failed) {
		const struct tw_span *span = tw_spans_next(&list->spans);
		if (!span) {
			if (!next_track(list))
				break;
			continue;
		}
		tw_ancestry_parent(&list->open, span);
		list->call = (struct tw_listed_call){ list->spans.track, span, list->open.len };
		if (!tw_ancestry_push(&list->open, span, 0, list->err)) {
			list->failed = true;
		} else if (list->call.level <= list->max_level &&
			   span->end - span->start >= list->min_duration) {
			list->count++;
			return &list->call;
		}
	}
	return NULL;
}

static int largest_first(const void *a, const void *b)
{
	const struct tw_ranked_call *left = a, *right = b;
	int order = TW_COMPARE(right->key, left->key);
	return order ? order : TW_COMPARE(left->sequence, right->sequence);
}

// Whenever twice `limit` calls are held, the smaller half is dropped.
static bool rank_calls(struct tw_call_list *list)
{
	uint64_t min_key = 0; // that can still be among the first `limit`
	for (const struct tw_listed_call *call; (call = next_by_start(list));) {
		const struct tw_span *span = call->span;
		uint64_t key = span->instructions;
		if (list->order != TW_CALLS_BY_INSTRUCTIONS)
			key = list->order == TW_CALLS_BY_SELF ? span->self
							      : span->end - span->start;
		if (list->order == TW_CALLS_BY_DURATION && span->flags & TW_SPAN_TRIGGER &&
		    span->flags & TW_SPAN_CUT_START)
			key = TW_MAX(key, (uint64_t)tw_recorded_time(list->timeline, call->track));
		if (key < min_key)
			continue;
		if (!tw_vec_push(&list->ranked,
				 (struct tw_ranked_call){ *span, call->track, key, list->count }))
			return tw_fail_memory(list->err);
		if (list->limit && list->ranked.len / 2 >= list->limit) {
			tw_vec_sort(&list->ranked, largest_first);
			list->ranked.len = list->limit;
			min_key = tw_vec_last(&list->ranked)->key + 1;
		}
	}
	tw_vec_sort(&list->ranked, largest_first);
	return !list->failed;
}

void tw_call_list_open(struct tw_call_list *list)
{
	list->only_triggers &=
		may_default_to_triggers(tw_timeline_recording(list->timeline), list->filter);
	open_spans(list);
	list->failed = list->order != TW_CALLS_BY_START && !rank_calls(list);
}

const struct tw_listed_call *tw_call_list_next(struct tw_call_list *list)
{
	if (list->order == TW_CALLS_BY_START)
		return next_by_start(list);
	if (list->failed || list->next_ranked == list->ranked.len)
		return NULL;
	const struct tw_ranked_call *next = &list->ranked.items[list->next_ranked++];
	list->call = (struct tw_listed_call){ next->track, &next->span, 0 };
	return &list->call;
}

size_t tw_call_list_next_batch(struct tw_call_list *list, size_t count, const struct tw_span **out)
{
	if (!tw_call_list_next(list))
		return 0;
	*out = list->call.span;
	if (list->order != TW_CALLS_BY_START || list->max_level != UINT32_MAX || list->min_duration)
		return 1;
	// Every span is listed, so those that follow in the decoder's batch need no look.
	size_t more = TW_MIN(count - 1, (size_t)(list->spans.end - list->spans.next));
	list->spans.next += more;
	list->count += more;
	return 1 + more;
}

void tw_call_list_close(struct tw_call_list *list)
{
	tw_spans_close(&list->spans);
	tw_vec_free(&list->open);
	tw_vec_free(&list->ranked);
}
