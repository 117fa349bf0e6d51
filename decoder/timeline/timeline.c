#include "decoder/timeline/state.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "decoder/callstack/places.h"
#include "decoder/spans/order.h"
#include "decoder/timeline/spans_filter.h"

#include <inttypes.h>

static bool open_reader(struct tw_timeline *timeline, const struct tw_decode_options *options,
			struct tw_error *err)
{
	const struct tw_recording *recording = timeline->recording;
	if (!tw_source_caps(recording->setup.source)->has_branches)
		return tw_probe_reader_open(recording, options, timeline->functions,
					    &timeline->reader, err);
	return tw_flow_open(recording, options, &timeline->flow, err) &&
	       tw_flow_reader_open(recording, timeline->flow, timeline->functions,
				   &timeline->reader, err);
}

bool tw_timeline_open(const struct tw_recording *recording, const struct tw_decode_options *options,
		      struct tw_timeline **out, struct tw_error *err)
{
	tw_cleanup(tw_timeline_close) struct tw_timeline *timeline = calloc(1, sizeof(*timeline));
	if (!timeline)
		return tw_fail_memory(err);
	timeline->recording = recording;
	timeline->notes = options->notes;
	if (!tw_functions_create(&timeline->functions, err) || !open_reader(timeline, options, err))
		return false;
	const struct tw_reader *reader = timeline->reader;
	if (!tw_vec_fill(&timeline->tracks_seen, reader->track_count) ||
	    !tw_vec_fill(&timeline->snapshot_starts, recording->snapshots.len))
		return tw_fail_memory(err);
	for (size_t i = 0; i < reader->track_count; i++) {
		const struct tw_track *track = &reader->tracks[i];
		if (track->snapshot >= recording->snapshots.len)
			continue;
		tw_time *start = &timeline->snapshot_starts.items[track->snapshot];
		if (!i || track[-1].snapshot != track->snapshot || track->start < *start)
			*start = track->start;
	}
	*out = tw_take(timeline);
	return true;
}

void tw_timeline_close(struct tw_timeline **timeline)
{
	struct tw_timeline *self = tw_take(*timeline);
	if (!self)
		return;
	if (self->reader)
		self->reader->close(self->reader);
	if (self->flow)
		tw_flow_close(&self->flow);
	tw_functions_destroy(&self->functions);
	tw_vec_free(&self->snapshot_starts);
	tw_vec_free(&self->tracks_seen);
	free(self);
}

const struct tw_recording *tw_timeline_recording(const struct tw_timeline *timeline)
{
	return timeline->recording;
}

struct tw_functions *tw_timeline_functions(struct tw_timeline *timeline)
{
	return timeline->functions;
}

const struct tw_track *tw_timeline_tracks(const struct tw_timeline *timeline, size_t *count)
{
	*count = timeline->reader->track_count;
	return timeline->reader->tracks;
}

uint64_t tw_timeline_origin(const struct tw_timeline *timeline)
{
	return timeline->reader->origin;
}

enum tw_unit tw_timeline_unit(const struct tw_timeline *timeline)
{
	return timeline->reader->unit;
}

tw_time tw_timeline_snapshot_start(const struct tw_timeline *timeline, uint32_t snapshot)
{
	return snapshot < timeline->snapshot_starts.len ? timeline->snapshot_starts.items[snapshot]
							: 0;
}

bool tw_timeline_flow(struct tw_timeline *timeline, struct tw_flow **out, struct tw_error *err)
{
	*out = timeline->flow;
	return *out ||
	       tw_fail(err, TW_UNAVAILABLE,
		       "record with --source pt (Intel PT) or --source step --region FUNC (any machine)",
		       "%s has no branches: the probe source records only entries and exits",
		       timeline->recording->path);
}

const struct tw_totals *tw_timeline_seen(const struct tw_timeline *timeline)
{
	return &timeline->seen;
}

const struct tw_totals *tw_timeline_track_seen(const struct tw_timeline *timeline, uint32_t track)
{
	const struct tw_seen_track *known = &timeline->tracks_seen.items[track];
	return known->seen ? &known->totals : NULL;
}

double tw_timeline_cycles_per_ns(const struct tw_timeline *timeline)
{
	return timeline->builder ? timeline->builder->cycles_per_ns : 0;
}

void tw_timeline_saw(struct tw_timeline *timeline, const struct tw_track *track,
		     const struct tw_totals *totals)
{
	struct tw_seen_track *known = &timeline->tracks_seen.items[track->index];
	if (known->seen)
		return;
	*known = (struct tw_seen_track){ *totals, true };
	tw_time length = tw_time_sum(timeline->seen_length, totals->last - totals->first);
	if (length == TW_TIME_MAX && timeline->seen_length != TW_TIME_MAX)
		tw_note(timeline->notes,
			"these threads' times add up to over %d days, so sums of time may be wrong; choose fewer with --thread or --snapshot",
			TW_MAX_DAYS);
	timeline->seen_length = length;
	struct tw_totals *sum = &timeline->seen;
	sum->first = sum->last ? TW_MIN(sum->first, totals->first) : totals->first;
	sum->last = TW_MAX(sum->last, totals->last);
	tw_totals_add(sum, totals);
}

bool tw_track_has_trigger(const struct tw_timeline *timeline, const struct tw_track *track)
{
	if (track->snapshot >= timeline->recording->snapshots.len)
		return false;
	const struct tw_snapshot *snapshot = &timeline->recording->snapshots.items[track->snapshot];
	switch (snapshot->reason) {
	case TW_REASON_TRIGGER:
	case TW_REASON_ENTRY:
	case TW_REASON_REGION:
	case TW_REASON_SLOW:
	case TW_REASON_MARKER:
		return snapshot->tid == track->thread->tid;
	default:
		return false;
	}
}

static bool watch_trigger(struct tw_timeline *timeline, const struct tw_track *track,
			  struct tw_trigger_watch *out, struct tw_error *err)
{
	*out = (struct tw_trigger_watch){ .function = UINT32_MAX };
	if (!tw_track_has_trigger(timeline, track) || !track->thread->space)
		return true;
	const struct tw_snapshot *snapshot = &timeline->recording->snapshots.items[track->snapshot];
	out->at_entry = snapshot->reason == TW_REASON_ENTRY || snapshot->reason == TW_REASON_MARKER;
	uint64_t until;
	struct tw_location location = tw_view_locate(
		tw_space_view(track->thread->space, snapshot->time, &until), snapshot->address);
	uint32_t symbol = location.image ? tw_image_symbol_at(location.image, location.address)
					 : TW_NO_SYMBOL;
	if (symbol == TW_NO_SYMBOL)
		return true;
	uint32_t count;
	enum tw_place_kind kind;
	const char *zone =
		tw_zone_of_marker(tw_image_symbols(location.image, &count)[symbol].name, &kind);
	return zone ? tw_functions_add_named(timeline->functions, zone, &out->function, err)
		    : tw_functions_add_symbol(timeline->functions, location.image, symbol,
					      &out->function, err);
}

// Stands between a walk and its sink.
struct relay {
	struct tw_span_filter span_filter; // first, as tw_filter_spans takes the same context
	struct tw_timeline *timeline;
};

static bool relay_begin(void *context, const struct tw_track *track, struct tw_error *err)
{
	struct tw_span_filter *span_filter = context;
	span_filter->call.open = span_filter->function.open = false;
	return !span_filter->sink->begin ||
	       span_filter->sink->begin(span_filter->sink->context, track, err);
}

static bool relay_spans(void *context, const struct tw_span *spans, size_t len,
			struct tw_error *err)
{
	const struct tw_span_sink *sink = ((struct tw_span_filter *)context)->sink;
	return !sink->spans || sink->spans(sink->context, spans, len, err);
}

static bool relay_end(void *context, const struct tw_track *track, const struct tw_totals *totals,
		      struct tw_error *err)
{
	struct relay *relay = context;
	const struct tw_span_sink *sink = relay->span_filter.sink;
	tw_timeline_saw(relay->timeline, track, totals);
	return !sink->end || sink->end(sink->context, track, totals, err);
}

static bool plan_passes(const tw_time_ranges *ranges, enum tw_order order, tw_time_ranges *out,
			struct tw_error *err)
{
	tw_vec_each(range, ranges)
		for (int pass = order == TW_BY_ENTRY && tw_order_needs_survey(range); pass >= 0;
		     pass--)
			if (!tw_vec_push(out, *range))
				return tw_fail_memory(err);
	return true;
}

bool tw_timeline_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
		      enum tw_order order, const struct tw_span_sink *sink, struct tw_error *err)
{
	bool filtered = filter->function || filter->call != TW_CALL_ANY;
	order = filtered ? TW_BY_ENTRY : order;
	tw_cleanup(tw_vec_free) tw_time_ranges ranges = { 0 }, passes = { 0 };
	if (!tw_timeline_ranges(timeline, filter, &ranges, err) ||
	    !plan_passes(&ranges, order, &passes, err))
		return false;
	struct relay relay = {
		.span_filter = { .filter = filter,
				 .sink = sink,
				 .matcher = { .functions = timeline->functions,
					      .func = filter->function } },
		.timeline = timeline,
	};
	struct tw_span_sink relayed = { &relay, relay_begin,
					filtered ? tw_filter_spans : relay_spans, relay_end,
					sink->sums };
	tw_cleanup(tw_order_free) struct tw_order_state state = {
		.order = order, .sink = &relayed, .timeline = timeline, .watch = watch_trigger
	};
	tw_cleanup(tw_builder_free) struct tw_builder builder = { .order = &state, .err = err };
	const struct tw_builder *outer = timeline->builder;
	timeline->builder = &builder;
	bool done = timeline->reader->walk(timeline->reader, passes.items, passes.len,
					   filter->inlined, &builder, err);
	timeline->builder = outer;
	tw_vec_free(&relay.span_filter.matcher.verdicts);
	if (done && filter->call == TW_CALL_ID && !relay.span_filter.found_call)
		return tw_fail(err, TW_NOT_FOUND, "'tickwise calls --format csv' lists the ids",
			       "no call has the id %" PRIu64, filter->call_id);
	return done;
}

bool tw_timeline_count(struct tw_timeline *timeline, const struct tw_filter *filter,
		       const struct tw_span_sink *sink, struct tw_error *err)
{
	struct tw_filter whole = { .snapshot = filter->snapshot, .thread = filter->thread };
	struct tw_span_sink without_spans = { .context = sink->context,
					      .begin = sink->begin,
					      .end = sink->end };
	if (!timeline->flow)
		return tw_timeline_walk(timeline, &whole, TW_ANY_ORDER, &without_spans, err);
	tw_cleanup(tw_vec_free) tw_time_ranges ranges = { 0 };
	struct relay relay = { .span_filter.sink = sink, .timeline = timeline };
	struct tw_flow_sink relayed = { &relay, relay_begin, NULL, relay_end };
	return tw_timeline_ranges(timeline, &whole, &ranges, err) &&
	       tw_flow_walk(timeline->flow, ranges.items, ranges.len, TW_DETAIL_TOTALS, &relayed,
			    err);
}
