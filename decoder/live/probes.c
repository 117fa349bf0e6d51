/* probes.c: decodes probe events as they arrive.
 *
 * The probes' cost is estimated from the recent calibration events, not from the whole track's. */
#include "decoder/live/track.h"

#include "base/cleanup.h"
#include "decoder/probe/feeder.h"

// The calibration samples that an estimate rests on, and those of them that a new track inherits.
enum { RECENT_SAMPLES = 8192, INHERITED_SAMPLES = 64 };

struct probe_decoder {
	struct tw_live_decoder base;
	struct tw_catalog catalog;
	struct tw_cost_samples latest; // of any track
};

struct probe_track {
	struct tw_live_track base;
	struct tw_probe_feeder feeder; // its catalog is null until the first event
	struct tw_tsc_scale scale;     // from that event
	struct tw_cost_samples samples;
	struct tw_probe_costs costs;
	struct tw_track_events placed;
	// A tail call and the runtime's events after it, which wait for the entry that it leads to.
	struct tw_buffer held;
	uint64_t until; // as in the last tw_probe_batch
};

static struct tw_probe_event event_at(const struct tw_event_batch *batch, size_t index)
{
	struct tw_probe_event event;
	memcpy(&event, batch->data + index * sizeof(event), sizeof(event));
	return event;
}

// False while there has been no event of the program.
static bool begin(struct probe_decoder *decoder, struct probe_track *track, struct tw_events events)
{
	if (track->feeder.catalog)
		return true;
	track->scale = (struct tw_tsc_scale){ tw_first_event_tsc(events),
					      decoder->base.live->recording->setup.conv };
	if (!track->scale.origin)
		return false;
	track->samples = decoder->latest;
	tw_cost_samples_limit(&track->samples, INHERITED_SAMPLES);
	track->feeder = (struct tw_probe_feeder){ .catalog = &decoder->catalog,
						  .functions = decoder->base.functions,
						  .scale = &track->scale,
						  .frames.builder = &track->base.builder,
						  .clock.costs = &track->costs,
						  .kernel = &track->placed };
	tw_live_track_begin(&track->base, &(struct tw_track){ 0 });
	return true;
}

static uint64_t origin_of(const struct probe_track *track)
{
	return tw_perf_time(&track->scale.conv, track->scale.origin);
}

// Keeps only the switches and holds that may still lie between two events.
static void drop_passed_intervals(struct probe_track *track)
{
	struct tw_thread *thread = &track->base.thread;
	uint64_t now = origin_of(track) + track->feeder.clock.raw / TW_TIME_SCALE;
	size_t switches = 0, holds = 0;
	for (size_t i = 0; i < thread->switches.len && thread->switches.items[i].time <= now; i++)
		switches = thread->switches.items[i].out ? i : i + 1;
	while (holds < thread->holds.len && thread->holds.items[holds].end <= now)
		holds++;
	tw_vec_drop_first(&thread->switches, switches);
	tw_vec_drop_first(&thread->holds, holds);
}

static void feed(struct probe_decoder *decoder, struct probe_track *track, struct tw_events events,
		 bool is_last)
{
	struct tw_probe_feeder *feeder = &track->feeder;
	struct tw_builder *builder = &track->base.builder;
	tw_cost_samples_add(&track->samples, &decoder->catalog.costs, &track->scale, events);
	tw_cost_samples_limit(&track->samples, RECENT_SAMPLES);
	track->costs = tw_cost_samples_fit(&track->samples, &decoder->catalog.costs);
	decoder->latest = track->samples;

	tw_cleanup(tw_track_events_free) struct tw_track_events measured = { 0 };
	if (!tw_builder_check(builder, tw_track_events_add_intervals(decoder->base.live->recording,
								     &track->base.thread,
								     origin_of(track), &measured)))
		return;
	struct tw_placement placement =
		tw_placement_begin(&measured, &feeder->clock, &track->placed);
	tw_time start = feeder->clock.time;
	feeder->placement = &placement;
	feeder->next_interval = 0;
	feeder->events = events;
	if (tw_probe_feed(feeder) && is_last)
		tw_probe_feed_end(
			feeder, track->until,
			TW_MAX(feeder->clock.raw, tw_tsc_to_time(&track->scale, track->until)));
	feeder->placement = NULL;
	tw_builder_check(builder, !placement.failed);
	tw_track_events_free(&track->placed);
	drop_passed_intervals(track);

	feeder->totals.user_time += feeder->clock.time - start;
	feeder->totals.returns = feeder->totals.stamps - feeder->totals.calls;
	tw_totals_add(&decoder->base.accumulator->sums.totals, &feeder->totals);
	feeder->totals = (struct tw_totals){ 0 };
}

static struct tw_event_batch batch_over(const void *bytes, size_t len)
{
	return (struct tw_event_batch){ .data = bytes,
					.count = len / sizeof(struct tw_probe_event) };
}

static void add(struct tw_live_decoder *base, struct tw_live_track *base_track,
		const struct tw_live_record *record)
{
	struct probe_decoder *decoder = (struct probe_decoder *)base;
	struct probe_track *track = (struct probe_track *)base_track;
	struct tw_builder *builder = &base_track->builder;
	if (record->kind != TW_LIVE_EVENTS)
		return;
	track->until = record->batch.until;
	struct tw_event_batch batches[] = { batch_over(track->held.data, track->held.len),
					    batch_over(record->bytes, record->len) };
	struct tw_event_batch *batch = &batches[1];
	batch->lost_before = record->batch.lost_before && track->feeder.catalog;
	struct tw_events events = { batches, batches + TW_COUNT(batches), 0 };
	builder->failed |=
		!tw_catalog_update(&decoder->catalog, base->live->recording, builder->err);
	if (builder->failed || !begin(decoder, track, events))
		return;

	size_t count = batch->count, last = count;
	struct tw_probe_event event = { 0 };
	while (last && !tw_event_from_program(&event))
		event = event_at(batch, --last);
	if (tw_event_from_program(&event) || batch->lost_before || !track->held.len) {
		batch->count = tw_event_kind(&event) == TW_EVENT_TAIL_CALL ? last : count;
		feed(decoder, track, events, false);
		track->held.len = 0;
	} else {
		batch->count = 0;
	}
	if (batch->count < count)
		tw_buffer_add(&track->held, batch->data + batch->count * sizeof(event),
			      (count - batch->count) * sizeof(event));
	tw_builder_check(builder, !track->held.failed);
}

static void end(struct tw_live_decoder *decoder, struct tw_live_track *base)
{
	struct probe_track *track = (struct probe_track *)base;
	struct tw_event_batch rest = batch_over(track->held.data, track->held.len);
	if (!track->feeder.catalog)
		return;
	feed((struct probe_decoder *)decoder, track, (struct tw_events){ &rest, &rest + 1, 0 },
	     true);
	tw_builder_cut(&base->builder);
}

static void free_track(struct tw_live_track *base)
{
	struct probe_track *track = (struct probe_track *)base;
	tw_probe_feeder_free(&track->feeder);
	tw_buffer_free(&track->held);
}

static void mark_undercounted(const struct tw_live_decoder *base, tw_live_functions *functions)
{
	tw_vec_each(entry, &((const struct probe_decoder *)base)->catalog.entries) {
		if (entry->function < TW_FUNCTION_FIRST || entry->function >= functions->len)
			continue;
		struct tw_live_function *function = &functions->items[entry->function];
		function->dropped |= entry->dropped_tsc != 0;
		function->undercounted |= function->dropped || tw_skips_some_calls(entry->skip);
	}
}

static void close_decoder(struct tw_live_decoder *base)
{
	tw_catalog_free(&((struct probe_decoder *)base)->catalog);
	free(base);
}

struct tw_live_decoder *tw_live_probes_open(void)
{
	struct probe_decoder *decoder = calloc(1, sizeof(*decoder));
	if (!decoder)
		return NULL;
	decoder->base = (struct tw_live_decoder){ .track_size = sizeof(struct probe_track),
						  .add = add,
						  .end = end,
						  .free_track = free_track,
						  .mark_undercounted = mark_undercounted,
						  .close = close_decoder };
	return &decoder->base;
}
