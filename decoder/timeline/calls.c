#include "decoder/timeline/calls.h"

#include "base/cleanup.h"

bool tw_call_extend(struct tw_span *call, const struct tw_span *span)
{
	if (!(span->flags & TW_SPAN_TAIL) || span->depth != call->depth ||
	    span->start != call->end ||
	    span->first_instruction != call->first_instruction + call->instructions)
		return false;
	call->end = span->end;
	call->duration_min += span->duration_min;
	tw_time_add(&call->duration_max, span->duration_max);
	call->instructions += span->instructions;
	call->gap_time += span->gap_time;
	call->flags |= span->flags & (TW_SPAN_CUT_END | TW_SPAN_END_ESTIMATED | TW_SPAN_HAS_GAP);
	if (span->flags & TW_SPAN_HAS_GAP)
		call->flags |= span->flags & TW_SPAN_UNCERTAIN;
	return true;
}

struct tw_call_cursor tw_calls_open(struct tw_timeline *timeline, const struct tw_filter *filter,
				    struct tw_error *err)
{
	return (struct tw_call_cursor){
		.spans = tw_spans_open(timeline, filter, TW_BY_ENTRY, err),
		.matcher = { .functions = tw_timeline_functions(timeline),
			     .func = filter->function },
		.err = err,
	};
}

const struct tw_call *tw_calls_next(struct tw_call_cursor *cursor)
{
	for (const struct tw_span *span = tw_take(cursor->pending);; span = NULL) {
		span = span ? span : tw_spans_next(&cursor->spans);
		if ((cursor->failed = cursor->spans.failed))
			return NULL;
		struct tw_call *top = cursor->open.len ? tw_vec_last(&cursor->open) : NULL;
		if (top && span && tw_call_extend(&top->span, span))
			continue;
		if (top && !(span && span->depth > top->span.depth && span->end <= top->span.end)) {
			cursor->pending = span;
			cursor->open.len--;
			return top;
		}
		if (!span) {
			if (!tw_spans_next_track(&cursor->spans) && !cursor->spans.failed)
				return NULL;
		} else if (cursor->matcher.func
				   ? tw_matcher_covers(&cursor->matcher, span->function)
				   : !top) {
			struct tw_call call = { cursor->spans.track, *span, .nested = top };
			if (!tw_vec_push(&cursor->open, call))
				cursor->spans.failed = !tw_fail_memory(cursor->err);
		}
	}
}

void tw_calls_close(struct tw_call_cursor *cursor)
{
	tw_spans_close(&cursor->spans);
	tw_vec_free(&cursor->matcher.known);
	tw_vec_free(&cursor->open);
}

int tw_call_compare(const void *a, const void *b)
{
	const struct tw_call *left = a, *right = b;
	int order = TW_COMPARE(tw_call_time(right), tw_call_time(left));
	return order ? order : TW_COMPARE(left->span.id, right->span.id);
}

bool tw_slowest_call(struct tw_timeline *timeline, const struct tw_filter *filter, bool outermost,
		     struct tw_call *out, struct tw_error *err)
{
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, filter, err);
	*out = (struct tw_call){ 0 };
	for (const struct tw_call *call; (call = tw_calls_next(&calls));) {
		if (outermost && call->nested)
			continue;
		int rank = outermost ? 0 : tw_call_is_ranked(call) - tw_call_is_ranked(out);
		if (!out->track || rank > 0 || (!rank && tw_call_compare(call, out) < 0))
			*out = *call;
	}
	return !calls.failed;
}

struct tw_filter tw_call_window(const struct tw_timeline *timeline, const struct tw_call *call,
				bool inlined)
{
	struct tw_filter filter = tw_call_filter_of(call, inlined);
	tw_time start = tw_timeline_snapshot_start(timeline, call->track->snapshot);
	// A call that is cut has no entry or no return nearby to find it by.
	if (!(call->span.flags & TW_SPAN_CUT)) {
		filter.from = TW_MAX(call->span.start - start - 1, 0);
		filter.until = call->span.end - start + 1;
	}
	return filter;
}
