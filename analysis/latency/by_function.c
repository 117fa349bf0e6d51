#include "analysis/latency/by_function.h"

#include "base/cleanup.h"

// Memory grows with the different durations. So after this many calls in all, a function that has
// this many durations gets its further ones rounded.
#define EXACT_CALLS TW_MAX_PAGE_SPANS
#define EXACT_DURATIONS 4096

struct extremes {
	tw_time min, max;
};

struct latency_builder {
	struct tw_timeline *timeline;
	const struct tw_filter *filter;
	tw_function_latencies *out;
	TW_VEC(struct extremes) extremes; // by function, before any rounding
	TW_VEC(struct tw_span) open;      // each is a callee or a tail call of the one before
	uint64_t calls;
};

static void free_builder(struct latency_builder *builder)
{
	tw_vec_free(&builder->extremes);
	tw_vec_free(&builder->open);
}

static bool add_duration(struct latency_builder *builder, uint32_t function, tw_time time,
			 struct tw_error *err)
{
	if (!tw_vec_fill(builder->out, (size_t)function + 1) ||
	    !tw_vec_fill(&builder->extremes, (size_t)function + 1))
		return tw_fail_memory(err);
	struct tw_function_latency *latency = &builder->out->items[function];
	struct extremes *extremes = &builder->extremes.items[function];
	extremes->min = latency->distribution.calls ? TW_MIN(extremes->min, time) : time;
	extremes->max = TW_MAX(extremes->max, time);
	if (++builder->calls > EXACT_CALLS && latency->distribution.counts.len > EXACT_DURATIONS) {
		enum tw_unit unit = tw_timeline_unit(builder->timeline);
		time = tw_bucket_middle(tw_bucket_of(time / tw_bucket_step(unit)), unit);
		latency->basis = TW_BASIS_ROUNDED;
	}
	return tw_distribution_add(&latency->distribution, time, 0, err);
}

static bool add_call(struct latency_builder *builder, const struct tw_span_cursor *spans,
		     const struct tw_span *whole, struct tw_error *err)
{
	struct tw_call call = { spans->track, .span = *whole };
	bool trimmed =
		(builder->filter->from || builder->filter->until) && whole->flags & TW_SPAN_CUT;
	if (whole->flags & TW_SPAN_TRIGGER && !trimmed)
		tw_call_apply_record(builder->timeline, &call);
	return !tw_call_is_timed(&call) ||
	       add_duration(builder, tw_called_function(whole, spans->trigger), tw_call_time(&call),
			    err);
}

// Ends the calls that `next` is no part of: all of them, if it is null.
static bool end_calls(struct latency_builder *builder, const struct tw_span_cursor *spans,
		      const struct tw_span *next, struct tw_error *err)
{
	__auto_type open = &builder->open;
	while (open->len) {
		struct tw_span *last = tw_vec_last(open);
		if (next && next->depth > last->depth && next->end <= last->end)
			break;
		if (next && next->flags & TW_SPAN_TAIL) {
			struct tw_span tried = *last;
			if (tw_call_extend(&tried, next))
				break;
		}
		// A chain of tail calls ends together, each call with all that followed it.
		do {
			last = &open->items[--open->len];
			if (!add_call(builder, spans, last, err))
				return false;
		} while (open->len && tw_call_extend(last - 1, last));
	}
	return true;
}

static bool finish(struct tw_distribution *distribution, struct extremes extremes,
		   struct tw_error *err)
{
	if (!tw_distribution_finish(distribution, err))
		return false;
	distribution->min = extremes.min;
	distribution->max = extremes.max;
	tw_vec_each(entry, &distribution->values)
		entry->value = TW_MIN(TW_MAX(entry->value, extremes.min), extremes.max);
	return true;
}

static bool read_trace(struct tw_timeline *timeline, const struct tw_filter *filter,
		       tw_function_latencies *out, struct tw_error *err)
{
	tw_cleanup(free_builder) struct latency_builder builder = { timeline, filter, .out = out };
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_BY_ENTRY, err);
	while (tw_spans_next_track(&spans)) {
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			if (!end_calls(&builder, &spans, span, err))
				return false;
			if (!tw_vec_push(&builder.open, *span))
				return tw_fail_memory(err);
		}
		if (!end_calls(&builder, &spans, NULL, err))
			return false;
	}
	for (size_t i = 0; i < builder.extremes.len && !spans.failed; i++)
		if (!finish(&out->items[i].distribution, builder.extremes.items[i], err))
			return false;
	return !spans.failed;
}

// A trigger has timed all of its calls, of which the trace holds only a few.
static bool prefer_whole_run(struct tw_timeline *timeline, struct tw_filter filter,
			     tw_function_latencies *out, struct tw_error *err)
{
	for (uint32_t function = 0; function < out->len; function++) {
		struct tw_function_latency *latency = &out->items[function];
		if (!latency->distribution.calls)
			continue;
		tw_cleanup(tw_distribution_free) struct tw_distribution run = { 0 };
		filter.function = tw_function_name(tw_timeline_functions(timeline), function);
		if (!tw_latency_of_run(timeline, &filter, filter.function, &run, err))
			return false;
		if (!run.calls)
			continue;
		tw_distribution_free(&latency->distribution);
		*latency = (struct tw_function_latency){ run, TW_BASIS_RUN };
		run = (struct tw_distribution){ 0 };
	}
	return true;
}

bool tw_latency_by_function(struct tw_timeline *timeline, const struct tw_filter *filter,
			    tw_function_latencies *out, struct tw_error *err)
{
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	if (!summary)
		return read_trace(timeline, filter, out, err) &&
		       prefer_whole_run(timeline, *filter, out, err);
	if (!tw_vec_fill(out, summary->histograms.len))
		return tw_fail_memory(err);
	for (size_t i = 0; i < out->len; i++) {
		out->items[i].basis = TW_BASIS_RUN;
		if (!tw_distribution_of_histogram(&summary->histograms.items[i], summary->unit,
						  &out->items[i].distribution, err))
			return false;
	}
	return true;
}

void tw_function_latencies_free(tw_function_latencies *latencies)
{
	tw_vec_each(latency, latencies)
		tw_distribution_free(&latency->distribution);
	tw_vec_free(latencies);
}
