#include "decoder/timeline/calls.h"

#include "base/cleanup.h"

// The trigger reads its clock a little before the entry and after the return. Its timing confirms
// the trace's if they differ by no more than this, plus that part of the call.
#define RECORD_SLACK (200 * TW_TIME_SCALE)
#define RECORD_SLACK_PART 20

bool tw_call_extend(struct tw_span *call, const struct tw_span *span)
{
	if (!(span->flags & TW_SPAN_TAIL) || span->flags & TW_SPAN_BEGINS_SELECTION ||
	    span->depth != call->depth || span->start != call->end ||
	    span->first_instruction != call->first_instruction + call->instructions)
		return false;
	call->end = span->end;
	call->duration_min += span->duration_min;
	tw_time_add(&call->duration_max, span->duration_max);
	call->instructions += span->instructions;
	call->gap_time += span->gap_time;
	call->flags |= span->flags & (TW_SPAN_CUT_END | TW_SPAN_END_ESTIMATED | TW_SPAN_HAS_GAP |
				      TW_SPAN_HAS_OVERFLOW);
	if (span->flags & TW_SPAN_HAS_GAP)
		call->flags |= span->flags & TW_SPAN_UNCERTAIN;
	return true;
}

bool tw_call_has_wrapped(const struct tw_timeline *timeline, const struct tw_call *call)
{
	const struct tw_totals *totals = tw_timeline_track_seen(timeline, call->track->index);
	return call->span.flags & TW_SPAN_CUT_START && totals && call->span.start <= totals->first;
}

void tw_call_apply_record(const struct tw_timeline *timeline, struct tw_call *call)
{
	struct tw_span *span = &call->span;
	tw_time length =
		span->flags & TW_SPAN_TRIGGER ? tw_recorded_time(timeline, call->track) : 0;
	tw_time slack = RECORD_SLACK + length / RECORD_SLACK_PART;
	if (!length || !(span->flags & (TW_SPAN_CUT | TW_SPAN_HAS_GAP)))
		return;
	// A gap can hide the start of another call, or time that was tickwise's own.
	bool too_long = span->duration_min > length + slack;
	bool too_short = span->duration_max < length - slack;
	if (span->flags & TW_SPAN_CUT || too_long || (too_short && tw_call_is_uncertain(call)))
		call->recorded = length;
	else if (tw_call_is_uncertain(call))
		span->flags &= ~TW_SPAN_UNCERTAIN;
}

struct tw_call_cursor tw_calls_open(struct tw_timeline *timeline, const struct tw_filter *filter,
				    struct tw_error *err)
{
	return (struct tw_call_cursor){
		.timeline = timeline,
		.trims = filter->from || filter->until,
		.spans = tw_spans_open(timeline, filter, TW_BY_ENTRY, err),
		.matcher = { .functions = tw_timeline_functions(timeline),
			     .func = filter->function },
		.on_cpu = filter->on_cpu,
		.err = err,
	};
}

// Opens a call if the span begins one.
static void open_call(struct tw_call_cursor *cursor, const struct tw_span *span)
{
	struct tw_matcher *matcher = &cursor->matcher;
	uint32_t function = tw_called_function(span, cursor->spans.trigger);
	if (matcher->func ? !tw_matcher_covers(matcher, function) &&
				    !tw_matcher_covers(matcher, function = span->function)
			  : cursor->open.len > 0)
		return;
	struct tw_call call = { cursor->spans.track, *span, .nested = cursor->open.len };
	call.span.function = function;
	if (!tw_vec_push(&cursor->open, call))
		cursor->spans.failed = !tw_fail_memory(cursor->err);
}

// The time off the CPU includes holds, so the trigger's timing, which lacks them, gets them back.
static void measure_off_cpu(const struct tw_timeline *timeline, struct tw_call *call)
{
	const struct tw_track_events *events = tw_timeline_events(timeline, call->track);
	call->off_cpu = tw_off_cpu_between(events, call->span.start, call->span.end);
	if (call->recorded)
		call->recorded += tw_held_between(events, call->span.start, call->span.end);
}

const struct tw_call *tw_calls_next(struct tw_call_cursor *cursor)
{
	for (const struct tw_span *span = tw_take(cursor->pending);; span = NULL) {
		span = span ? span : tw_spans_next(&cursor->spans);
		if ((cursor->failed = cursor->spans.failed))
			return NULL;
		struct tw_call *top = cursor->open.len ? tw_vec_last(&cursor->open) : NULL;
		bool extends = top && span && tw_call_extend(&top->span, span);
		if (top && !extends &&
		    !(span && span->depth > top->span.depth && span->end <= top->span.end)) {
			cursor->pending = span;
			cursor->open.len--;
			// What lies outside a time range was not asked for.
			if (!cursor->trims || !(top->span.flags & TW_SPAN_CUT))
				tw_call_apply_record(cursor->timeline, top);
			if (cursor->on_cpu)
				measure_off_cpu(cursor->timeline, top);
			return top;
		}
		if (span && cursor->observe)
			cursor->observe(cursor->observer, span);
		if (span && !extends)
			open_call(cursor, span);
		else if (!span && !tw_spans_next_track(&cursor->spans) && !cursor->spans.failed)
			return NULL;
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
	int order = TW_COMPARE(tw_call_rank(right), tw_call_rank(left));
	order = order ? order : tw_call_is_timed(right) - tw_call_is_timed(left);
	return order ? order : TW_COMPARE(left->span.id, right->span.id);
}

bool tw_slowest_call(struct tw_timeline *timeline, const struct tw_filter *filter,
		     struct tw_call *out, struct tw_error *err)
{
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, filter, err);
	*out = (struct tw_call){ 0 };
	for (const struct tw_call *call; (call = tw_calls_next(&calls));)
		if (!out->track || tw_call_compare(call, out) < 0)
			*out = *call;
	return !calls.failed;
}

bool tw_trigger_call_of(struct tw_timeline *timeline, const struct tw_track *track,
			struct tw_call *out, struct tw_error *err)
{
	struct tw_filter filter = { .snapshot = track->snapshot + 1, .call = TW_CALL_TRIGGER };
	*out = (struct tw_call){ 0 };
	return !tw_track_has_trigger(timeline, track) ||
	       tw_slowest_call(timeline, &filter, out, err);
}

struct tw_filter tw_call_window(const struct tw_timeline *timeline, const struct tw_call *call,
				bool inlined)
{
	struct tw_filter filter = tw_call_filter_of(call, inlined);
	tw_time start = tw_timeline_snapshot_start(timeline, call->track->snapshot);
	// A call that is cut, or that spans a gap, is found by events that may lie far from it.
	if (!(call->span.flags & TW_SPAN_PARTIAL)) {
		filter.from = TW_MAX(call->span.start - start - 1, 0);
		filter.until = call->span.end - start + 1;
	}
	return filter;
}
