#include "analysis/timeline/trigger_calls.h"

bool tw_trigger_calls_add(struct tw_trigger_calls *calls, const struct tw_track *track,
			  const struct tw_span *span)
{
	uint64_t index = calls->spans++;
	if (calls->open) {
		struct tw_call *last = &tw_vec_last(&calls->list)->call;
		calls->open = last->track == track &&
			      (span->depth > last->span.depth || tw_call_extend(&last->span, span));
	}
	if (calls->open || !(span->flags & TW_SPAN_TRIGGER))
		return true;
	struct tw_trigger_call call = { { .track = track, .span = *span }, index };
	return calls->open = tw_vec_push(&calls->list, call);
}

void tw_trigger_calls_finish(struct tw_trigger_calls *calls, const struct tw_timeline *timeline)
{
	tw_vec_each(trigger, &calls->list)
		tw_call_apply_record(timeline, &trigger->call);
}

static int slowest_first(const void *left, const void *right)
{
	const struct tw_trigger_call *a = left, *b = right;
	return tw_call_compare(&a->call, &b->call);
}

void tw_trigger_calls_keep_slowest(struct tw_trigger_calls *calls, size_t count)
{
	tw_vec_sort(&calls->list, slowest_first);
	size_t kept = 0;
	for (size_t i = 0; i < TW_MIN(calls->list.len, count); i++)
		if (!(calls->list.items[i].call.span.flags & TW_SPAN_CUT_END))
			calls->list.items[kept++] = calls->list.items[i];
	calls->list.len = kept;
	calls->open = false;
}
