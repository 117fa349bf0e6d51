#include "decoder/probe/reader.h"

#include "base/cleanup.h"
#include "decoder/probe/drops.h"
#include "decoder/probe/gap_search.h"
#include "decoder/probe/overhead.h"

#define LONGEST_JUMP (5000 * TW_TIME_SCALE) // between the two probes of a tail call

struct probe_reader {
	struct tw_reader reader;
	const struct tw_recording *recording;
	struct tw_functions *functions;
	struct tw_catalog catalog;
	struct tw_probe_tracks tracks;
	FILE *notes; // null once the note on overhead has had its turn
};

struct probe_feeder {
	struct tw_feeder base;
	struct probe_reader *reader;
	struct tw_builder *builder;
	const struct tw_track *track;
	struct tw_events events;
	struct tw_probe_clock clock;
	struct tw_probe_frames frames;
	const struct tw_track_events *kernel;
	size_t next_interval;
	struct tw_totals totals;
	bool in_gap;
	bool gap_is_spanned;   // by the calls that are still open
	tw_event_list entered; // in that gap, as from tw_search_gap
};

static void advance(struct probe_feeder *feeder, tw_time time)
{
	tw_time half_step = feeder->clock.costs->resolution / 2;
	struct tw_bounded_time when = { time, TW_MAX(time - half_step, 0), time + half_step };
	tw_builder_advance(feeder->builder, when, true, 0);
}

// Shows the system calls and the time off the CPU that came before the clock's time.
static void show_intervals(struct probe_feeder *feeder)
{
	for (; feeder->next_interval < feeder->kernel->intervals.len; feeder->next_interval++) {
		const struct tw_interval *interval =
			&feeder->kernel->intervals.items[feeder->next_interval];
		if (interval->start >= feeder->clock.time)
			return;
		if (interval->in_gap)
			continue;
		advance(feeder, interval->start);
		tw_builder_open(feeder->builder, interval->function, 0, 0);
		advance(feeder, interval->end);
		tw_builder_close(feeder->builder, interval->cut ? TW_SPAN_CUT_END : 0);
		feeder->totals.user_time -= interval->end - interval->start;
	}
}

static inline uint32_t function_of(struct probe_feeder *feeder, const struct tw_probe_event *event,
				   const void **image)
{
	struct probe_reader *reader = feeder->reader;
	uint32_t number = tw_event_function(event);
	const struct tw_catalog_entry *entry =
		&reader->catalog.entries.items[number < reader->catalog.entries.len ? number : 0];
	uint32_t function = entry->function;
	if (!function && !tw_catalog_function(&reader->catalog, reader->functions, number,
					      &function, feeder->builder->err))
		feeder->builder->failed = true;
	*image = entry->image_name;
	return function;
}

static void end_gap(struct probe_feeder *feeder)
{
	feeder->in_gap = false;
	tw_builder_close(feeder->builder, 0);
	if (!feeder->gap_is_spanned)
		tw_builder_cut(feeder->builder);
	const void *image;
	for (size_t i = feeder->gap_is_spanned ? feeder->entered.len : 0; i-- > 0;) {
		const struct tw_probe_event *exit = &feeder->entered.items[i];
		tw_probe_frames_add_found(&feeder->frames, exit, function_of(feeder, exit, &image));
	}
	feeder->entered.len = 0;
}

static void move_to(struct probe_feeder *feeder, tw_time raw, uint32_t site)
{
	tw_probe_clock_advance(&feeder->clock, raw, site);
	show_intervals(feeder);
	feeder->builder->drift = feeder->clock.uncertainty;
	advance(feeder, feeder->clock.time);
	if (feeder->in_gap)
		end_gap(feeder);
}

// How many of the open frames cannot have returned: those from `lasting_sp` up, or else `main`.
static size_t count_certain(const struct probe_feeder *feeder, uint32_t lasting_sp)
{
	const struct tw_probe_frames *frames = &feeder->frames;
	size_t count = 0;
	while (lasting_sp && count < frames->open.len &&
	       tw_sp_above(frames->open.items[count].sp, lasting_sp) >= 0)
		count++;
	if (count || !frames->open.len)
		return count;
	return !strcmp(tw_function_name(feeder->reader->functions, frames->open.items->function),
		       "main");
}

static void begin_gap(struct probe_feeder *feeder, uint32_t lasting_sp)
{
	if (feeder->in_gap)
		return;
	struct tw_probe_frames *frames = &feeder->frames;
	size_t certain = count_certain(feeder, lasting_sp);
	size_t lasting = tw_search_gap(frames, &feeder->reader->catalog, feeder->events,
				       lasting_sp ? certain : 0, &feeder->entered);
	if (lasting) {
		tw_probe_frames_open_gap(frames, lasting, TW_MIN(certain, lasting));
	} else {
		tw_probe_frames_cut(frames);
		tw_builder_open(feeder->builder, TW_FUNCTION_GAP + TW_GAP_LOST, 0, 0);
	}
	feeder->totals.gaps[TW_GAP_LOST]++;
	feeder->in_gap = true;
	feeder->gap_is_spanned = lasting;
}

static inline void cut_dropped(struct probe_feeder *feeder, const struct tw_probe_event *next)
{
	if (feeder->reader->catalog.has_drops && !feeder->in_gap)
		tw_cut_dropped_calls(&feeder->frames, &feeder->reader->catalog, next);
}

static void feed_runtime_event(struct probe_feeder *feeder, const struct tw_probe_event *event)
{
	const struct tw_tsc_scale *scale = &feeder->reader->tracks.scale;
	tw_probe_clock_skip(&feeder->clock, scale, event);
	if (event->site == TW_EVENT_LOST)
		begin_gap(feeder, event->sp);
	if (event->site == TW_EVENT_THINNED_BEGIN)
		cut_dropped(feeder, event);
	if (tw_event_bounds_thinned(event))
		move_to(feeder, tw_tsc_to_time(scale, event->tsc), event->site);
	if (event->site == TW_EVENT_THINNED_BEGIN) {
		tw_probe_frames_open_thinned(&feeder->frames);
		feeder->totals.gaps[TW_GAP_LOST]++;
		feeder->in_gap = feeder->gap_is_spanned = true;
	}
}

// Whether the next event of the program is the entry that a tail call jumps to. An indirect jump
// may lead to code with no probes instead, and then the next entry is a later call.
static bool reaches_target(const struct probe_feeder *feeder, const struct tw_probe_event *jump)
{
	const struct tw_tsc_scale *scale = &feeder->reader->tracks.scale;
	struct tw_events ahead = feeder->events;
	uint64_t since = jump->tsc;
	for (struct tw_probe_event next; tw_events_next(&ahead, &next);) {
		enum tw_event_kind kind = tw_event_kind(&next);
		if (tw_event_from_program(&next))
			return (kind == TW_EVENT_ENTRY || kind == TW_EVENT_LIBRARY_JUMP) &&
			       next.sp == jump->sp &&
			       tw_tsc_to_time(scale, next.tsc) - tw_tsc_to_time(scale, since) <
				       LONGEST_JUMP;
		if (kind != TW_EVENT_PAUSE && kind != TW_EVENT_ENTRY && kind != TW_EVENT_RETURN)
			return false;
		since = next.tsc;
	}
	return false;
}

// Moves the clock on to that entry, so that the caller ends just where its target begins.
static void finish_jump(struct probe_feeder *feeder, struct tw_probe_event *entry)
{
	while (tw_events_next(&feeder->events, entry) && !tw_event_from_program(entry))
		feed_runtime_event(feeder, entry);
	move_to(feeder, tw_tsc_to_time(&feeder->reader->tracks.scale, entry->tsc), entry->site);
}

static void step(struct probe_feeder *feeder, const struct tw_probe_event *event)
{
	const void *image;
	uint32_t function = function_of(feeder, event, &image);
	tw_probe_frames_step(&feeder->frames, event, function, image);
	feeder->totals.stamps++;
}

static void feed_event(struct probe_feeder *feeder, const struct tw_probe_event *event)
{
	if (!tw_event_from_program(event)) {
		feed_runtime_event(feeder, event);
		return;
	}
	cut_dropped(feeder, event);
	move_to(feeder, tw_tsc_to_time(&feeder->reader->tracks.scale, event->tsc), event->site);
	bool jumps = tw_event_kind(event) == TW_EVENT_TAIL_CALL && reaches_target(feeder, event);
	struct tw_probe_event entry;
	if (jumps)
		finish_jump(feeder, &entry);
	step(feeder, event);
	if (jumps)
		step(feeder, &entry);
}

static void next_track(struct tw_feeder *base, const struct tw_time_range *range)
{
	struct probe_feeder *feeder = (struct probe_feeder *)base;
	const struct tw_track *track = range->track;
	const struct tw_probe_track *detail = &feeder->reader->tracks.details.items[track->index];
	tw_probe_frames_free(&feeder->frames);
	tw_vec_free(&feeder->entered);
	*feeder = (struct probe_feeder){
		.base = *base,
		.reader = feeder->reader,
		.builder = feeder->builder,
		.track = track,
		.events = detail->events,
		.clock = { .costs = &detail->costs,
			   .raw = detail->raw_start,
			   .time = track->start },
		.frames.builder = feeder->builder,
		.kernel = &detail->kernel,
	};
}

static const struct tw_totals *feed(struct tw_feeder *base)
{
	struct probe_feeder *feeder = (struct probe_feeder *)base;
	for (struct tw_probe_event event; tw_events_next(&feeder->events, &event);) {
		feed_event(feeder, &event);
		if (!tw_builder_wants_more(feeder->builder))
			return NULL;
	}
	const struct tw_track *track = feeder->track;
	const struct tw_probe_track *detail = &feeder->reader->tracks.details.items[track->index];
	struct tw_totals *totals = &feeder->totals;
	cut_dropped(feeder, &(struct tw_probe_event){ .tsc = feeder->events.batch->until });
	move_to(feeder, detail->raw_end, 0);
	totals->calls = detail->calls;
	totals->returns = totals->stamps - detail->calls;
	totals->first = track->start;
	totals->last = feeder->clock.time;
	totals->user_time += feeder->clock.time - track->start;
	return totals;
}

static void close_feeder(struct tw_feeder *base)
{
	tw_probe_frames_free(&((struct probe_feeder *)base)->frames);
	tw_vec_free(&((struct probe_feeder *)base)->entered);
	free(base);
}

static struct tw_feeder *open_feeder(struct tw_reader *base, const struct tw_time_range *ranges,
				     size_t count, enum tw_frames frames,
				     struct tw_builder *builder)
{
	(void)ranges, (void)count,
		(void)frames; // nothing is decoded ahead, and no probe is inlined
	struct probe_reader *reader = (struct probe_reader *)base;
	if (reader->notes)
		tw_note_overhead(&reader->tracks, tw_take(reader->notes));
	struct probe_feeder *feeder = malloc(sizeof(*feeder));
	if (!tw_builder_check(builder, feeder))
		return NULL;
	*feeder = (struct probe_feeder){ .base = { next_track, feed, close_feeder },
					 .reader = reader,
					 .builder = builder };
	return &feeder->base;
}

// The functions of libraries are known only by name too, and so are those of a missing image.
static bool add_names(struct tw_reader *base, struct tw_error *err)
{
	struct probe_reader *reader = (struct probe_reader *)base;
	uint32_t function;
	for (uint32_t i = 1; i < reader->catalog.entries.len; i++)
		if ((*reader->catalog.entries.items[i].name || reader->tracks.calls.items[i]) &&
		    !tw_catalog_function(&reader->catalog, reader->functions, i, &function, err))
			return false;
	return true;
}

// A function that was dropped after the last snapshot lacks nothing.
static bool find_undercounted(struct probe_reader *reader, struct tw_error *err)
{
	tw_time end = -1;
	tw_vec_each(track, &reader->tracks.details)
		end = TW_MAX(end, track->raw_end);
	for (uint32_t i = 1; i < reader->catalog.entries.len; i++) {
		const struct tw_catalog_entry *entry = &reader->catalog.entries.items[i];
		bool dropped = entry->dropped_tsc &&
			       tw_tsc_to_time(&reader->tracks.scale, entry->dropped_tsc) <= end;
		if (!dropped && entry->skip != TW_SKIP_SOME_CALLS)
			continue;
		struct tw_undercounted found = { .dropped = dropped };
		if (!tw_catalog_function(&reader->catalog, reader->functions, i, &found.function,
					 err))
			return false;
		if (!tw_vec_push(&reader->reader.undercounted, found))
			return tw_fail_memory(err);
	}
	return true;
}

static const struct tw_track_events *events_of(const struct tw_reader *base,
					       const struct tw_track *track)
{
	return &((const struct probe_reader *)base)->tracks.details.items[track->index].kernel;
}

static tw_time place(const struct tw_reader *base, const struct tw_track *track, uint64_t time)
{
	return tw_probe_tracks_place(&((const struct probe_reader *)base)->tracks, track, time);
}

static void close_reader(struct tw_reader *base)
{
	struct probe_reader *reader = (struct probe_reader *)base;
	tw_vec_free(&base->undercounted);
	tw_probe_tracks_free(&reader->tracks);
	tw_catalog_free(&reader->catalog);
	free(reader);
}

bool tw_probe_reader_open(const struct tw_recording *recording,
			  const struct tw_decode_options *options, struct tw_functions *functions,
			  struct tw_reader **out, struct tw_error *err)
{
	struct probe_reader *reader = malloc(sizeof(*reader));
	if (!reader)
		return tw_fail_memory(err);
	*reader = (struct probe_reader){ .recording = recording,
					 .functions = functions,
					 .notes = options->notes };
	if (!tw_catalog_read(recording, &reader->catalog, err) ||
	    !tw_probe_tracks_find(recording, &reader->catalog, &reader->tracks, err) ||
	    !find_undercounted(reader, err)) {
		close_reader(&reader->reader);
		return false;
	}
	reader->reader = (struct tw_reader){
		.tracks = { reader->tracks.tracks.items, reader->tracks.tracks.len,
			    reader->tracks.origin, TW_UNIT_NS },
		.undercounted = reader->reader.undercounted,
		.open_feeder = open_feeder,
		.add_names = add_names,
		.close = close_reader,
		.events = events_of,
		.place = place,
	};
	*out = &reader->reader;
	return true;
}
