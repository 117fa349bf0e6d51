#include "decoder/callstack/flow_reader.h"

#include "decoder/callstack/lookahead.h"

struct flow_reader {
	struct tw_reader reader;
	const struct tw_recording *recording;
	struct tw_flow *flow;
	struct tw_functions *functions;
	tw_track_events_list events; // for each thread; empty if the trace has no real clock
};

struct flow_feeder {
	struct tw_feeder base;
	const struct tw_time_range *ranges_end;
	enum tw_detail detail;
	struct tw_flow_cursor branches;
	struct tw_call_tracker tracker;
	const struct flow_reader *reader;
	struct tw_code_cache cache;
	struct tw_gap_matcher matcher;
	struct tw_lookahead ahead;
	tw_provisional_calls provisional;
};

static void decode_from(struct flow_feeder *feeder, const struct tw_time_range *range,
			struct tw_builder *builder)
{
	tw_flow_cursor_close(&feeder->branches);
	feeder->branches =
		tw_flow_cursor_open(feeder->reader->flow, range, feeder->ranges_end - range,
				    feeder->detail, builder->err);
	builder->failed |= feeder->branches.failed;
}

static void next_track(struct tw_feeder *base, const struct tw_time_range *range)
{
	struct flow_feeder *feeder = (struct flow_feeder *)base;
	if (range == feeder->ahead.range)
		decode_from(feeder, range, feeder->tracker.stack.builder);
	tw_flow_next_track(&feeder->branches);
	// Sums do not depend on which calls are certain, and a first pass can be corrected.
	enum tw_pass pass = feeder->tracker.stack.builder->order.pass;
	tw_lookahead_begin(&feeder->ahead, range, pass != TW_PASS_SUMS && pass != TW_PASS_FIRST);
	const struct tw_recording *recording = feeder->reader->recording;
	const struct tw_snapshot *snapshot =
		range->track->snapshot < recording->snapshots.len
			? &recording->snapshots.items[range->track->snapshot]
			: NULL;
	tw_tracker_begin(&feeder->tracker, range->track->thread,
			 snapshot && snapshot->reason == TW_REASON_REGION &&
				 snapshot->tid == range->track->thread->tid);
	if (pass == TW_PASS_FIRST)
		feeder->tracker.kernel.gaps.provisional = &feeder->provisional;
}

static const struct tw_totals *feed(struct tw_feeder *base)
{
	struct flow_feeder *feeder = (struct flow_feeder *)base;
	struct tw_call_tracker *tracker = &feeder->tracker;
	while (tw_tracker_run(tracker)) {
		const struct tw_branch_batch *batch = tw_lookahead_next(&feeder->ahead);
		tw_gaps_refresh(&tracker->kernel.gaps);
		if (!batch) {
			tracker->stack.builder->failed |= feeder->ahead.failed;
			tw_tracker_end(tracker, feeder->branches.totals.last);
			if (feeder->provisional.len)
				tw_provisional_correct(&feeder->provisional, &feeder->matcher,
						       tracker->stack.builder);
			return &feeder->branches.totals;
		}
		tw_tracker_load(tracker, batch);
	}
	return NULL;
}

static void close_feeder(struct tw_feeder *base)
{
	struct flow_feeder *feeder = (struct flow_feeder *)base;
	tw_flow_cursor_close(&feeder->branches);
	tw_inlines_advise(&feeder->tracker.inlines);
	tw_tracker_free(&feeder->tracker);
	tw_lookahead_free(&feeder->ahead);
	tw_vec_free(&feeder->provisional);
	tw_code_cache_free(&feeder->cache);
	tw_gap_matcher_free(&feeder->matcher);
	free(feeder);
}

static struct tw_feeder *open_feeder(struct tw_reader *reader, const struct tw_time_range *ranges,
				     size_t count, enum tw_frames frames,
				     struct tw_builder *builder)
{
	static const enum tw_detail details[] = { [TW_FRAMES_NONE] = TW_DETAIL_TOTALS,
						  [TW_FRAMES_CALLS] = TW_DETAIL_CALLS,
						  [TW_FRAMES_INLINED] = TW_DETAIL_BRANCHES };
	struct flow_reader *self = (struct flow_reader *)reader;
	struct flow_feeder *feeder = malloc(sizeof(*feeder));
	if (!tw_builder_check(builder, feeder))
		return NULL;
	*feeder = (struct flow_feeder){ .base = { next_track, feed, close_feeder },
					.ranges_end = count ? ranges + count : ranges,
					.detail = details[frames],
					.reader = self,
					.matcher.reachability.functions = self->functions,
					.ahead = { .flow = self->flow,
						   .cursor = &feeder->branches,
						   .tracker = &feeder->tracker,
						   .err = builder->err } };
	decode_from(feeder, ranges, builder);
	tw_code_cache_init(&feeder->cache, self->functions, builder);
	tw_tracker_init(&feeder->tracker, &reader->tracks, &feeder->matcher, &feeder->cache,
			frames == TW_FRAMES_INLINED, builder);
	return &feeder->base;
}

static bool add_zones(struct tw_reader *reader, struct tw_error *err)
{
	struct flow_reader *self = (struct flow_reader *)reader;
	tw_vec_each(object, &self->recording->objects) {
		struct tw_image *image = (*object)->load(*object);
		uint32_t count = 0, function;
		const struct tw_symbol *symbols = image ? tw_image_symbols(image, &count) : NULL;
		for (uint32_t i = 0; i < count; i++) {
			enum tw_code_kind kind;
			const char *zone = tw_zone_of_marker(symbols[i].name, &kind);
			if (zone && !tw_functions_add_named(self->functions, zone, &function, err))
				return false;
		}
	}
	return true;
}

static const struct tw_track_events *events_of(const struct tw_reader *reader,
					       const struct tw_track *track)
{
	static const struct tw_track_events none;
	const struct flow_reader *self = (const struct flow_reader *)reader;
	size_t index = track->thread - self->recording->threads.items;
	return index < self->events.len ? &self->events.items[index] : &none;
}

static void close_reader(struct tw_reader *reader)
{
	tw_track_events_list_free(&((struct flow_reader *)reader)->events);
	free(reader);
}

bool tw_flow_reader_open(const struct tw_recording *recording, struct tw_flow *flow,
			 struct tw_functions *functions, struct tw_reader **out,
			 struct tw_error *err)
{
	struct flow_reader *self = malloc(sizeof(*self));
	if (!self)
		return tw_fail_memory(err);
	*self = (struct flow_reader){
		.reader = { *tw_flow_tracks(flow), open_feeder, add_zones, .close = close_reader,
			    .events = events_of },
		.recording = recording,
		.flow = flow,
		.functions = functions,
	};
	const struct tw_track_list *tracks = &self->reader.tracks;
	if (tracks->unit == TW_UNIT_NS &&
	    !tw_track_events_of_threads(recording, tracks->origin, &self->events)) {
		close_reader(&self->reader);
		return tw_fail_memory(err);
	}
	*out = &self->reader;
	return true;
}
