/* calls.c: the calls of a function, each from its entry until it returns to its caller. */
#include "decoder/timeline/calls.h"

#include "base/cleanup.h"

enum match { UNASKED, MATCHES, DIFFERS };

struct walk {
	struct tw_functions *functions;
	const char *func;
	tw_invocation_fn *take;
	void *context;
	const struct tw_track *track;
	TW_VEC(struct tw_call) open;
	TW_VEC(uint8_t) matches; // enum match, by function
};

static void free_walk(struct walk *walk)
{
	tw_vec_free(&walk->open);
	tw_vec_free(&walk->matches);
}

bool tw_span_continues(struct tw_span *call, const struct tw_span *span)
{
	if (!(span->flags & TW_SPAN_TAIL) || span->depth != call->depth ||
	    span->start != call->end ||
	    span->first_instruction != call->first_instruction + call->instructions)
		return false;
	call->end = span->end;
	call->duration_min += span->duration_min;
	tw_time_add(&call->duration_max, span->duration_max);
	call->instructions += span->instructions;
	call->flags |= span->flags & (TW_SPAN_CUT_END | TW_SPAN_END_ESTIMATED);
	return true;
}

static bool close_last(struct walk *walk, struct tw_error *err)
{
	return walk->take(walk->context, &walk->open.items[--walk->open.len], err);
}

static bool matches(struct walk *walk, uint32_t function)
{
	uint8_t *known = &walk->matches.items[function];
	if (*known == UNASKED)
		*known = walk->func && tw_function_matches(walk->functions, function, walk->func)
				 ? MATCHES
				 : DIFFERS;
	return *known == MATCHES;
}

static bool add_span(struct walk *walk, const struct tw_span *span, struct tw_error *err)
{
	while (walk->open.len) {
		struct tw_span *call = &tw_vec_last(&walk->open)->span;
		if (tw_span_continues(call, span))
			return true;
		if (span->depth > call->depth && span->end <= call->end)
			break;
		if (!close_last(walk, err))
			return false;
	}
	if (!tw_vec_fill(&walk->matches, (size_t)span->function + 1))
		return tw_fail_memory(err);
	if (!matches(walk, span->function) && (walk->func || walk->open.len))
		return true;
	struct tw_call call = { walk->track, *span, .nested = walk->open.len > 0 };
	return tw_vec_push(&walk->open, call) || tw_fail_memory(err);
}

static bool add_spans(void *walk, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	for (size_t i = 0; i < len; i++)
		if (!add_span(walk, &spans[i], err))
			return false;
	return true;
}

static bool close_all(struct walk *walk, struct tw_error *err)
{
	while (walk->open.len)
		if (!close_last(walk, err))
			return false;
	return true;
}

static bool begin_track(void *context, const struct tw_track *track, struct tw_error *err)
{
	struct walk *walk = context;
	walk->track = track;
	return close_all(walk, err);
}

bool tw_invocations_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
			 tw_invocation_fn *take, void *context, struct tw_error *err)
{
	tw_cleanup(free_walk) struct walk walk = { tw_timeline_functions(timeline),
						   filter->function, take, .context = context };
	struct tw_span_sink sink = { &walk, .begin = begin_track, .spans = add_spans };
	return tw_timeline_walk(timeline, filter, TW_BY_ENTRY, &sink, err) && close_all(&walk, err);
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
