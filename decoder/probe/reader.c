#include "decoder/probe/reader.h"

#include "base/cleanup.h"
#include "decoder/probe/feeder.h"
#include "decoder/probe/overhead.h"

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
	const struct tw_track *track;
	struct tw_probe_feeder events;
};

static void next_track(struct tw_feeder *base, const struct tw_time_range *range)
{
	struct probe_feeder *feeder = (struct probe_feeder *)base;
	const struct tw_track *track = range->track;
	const struct tw_probe_track *detail = &feeder->reader->tracks.details.items[track->index];
	tw_probe_feeder_free(&feeder->events);
	feeder->track = track;
	feeder->events = (struct tw_probe_feeder){
		.catalog = &feeder->reader->catalog,
		.functions = feeder->reader->functions,
		.scale = &feeder->reader->tracks.scale,
		.frames.builder = feeder->events.frames.builder,
		.events = detail->events,
		.clock = { .costs = &detail->costs,
			   .raw = detail->raw_start,
			   .time = track->start },
		.kernel = &detail->kernel,
	};
}

static const struct tw_totals *feed(struct tw_feeder *base)
{
	struct probe_feeder *feeder = (struct probe_feeder *)base;
	struct tw_probe_feeder *events = &feeder->events;
	if (!tw_probe_feed(events))
		return NULL;
	const struct tw_track *track = feeder->track;
	const struct tw_probe_track *detail = &feeder->reader->tracks.details.items[track->index];
	struct tw_totals *totals = &events->totals;
	tw_probe_feed_end(events, events->events.batch->until, detail->raw_end);
	totals->returns = totals->stamps - totals->calls;
	totals->first = track->start;
	totals->last = events->clock.time;
	totals->user_time += events->clock.time - track->start;
	return totals;
}

static void close_feeder(struct tw_feeder *base)
{
	tw_probe_feeder_free(&((struct probe_feeder *)base)->events);
	free(base);
}

static struct tw_feeder *open_feeder(struct tw_reader *base, const struct tw_time_range *ranges,
				     size_t count, enum tw_frames frames,
				     struct tw_builder *builder)
{
	// Nothing is decoded ahead, and no probe is inlined.
	(void)ranges, (void)count, (void)frames;
	struct probe_reader *reader = (struct probe_reader *)base;
	if (reader->notes)
		tw_note_overhead(&reader->tracks, tw_take(reader->notes));
	struct probe_feeder *feeder = malloc(sizeof(*feeder));
	if (!tw_builder_check(builder, feeder))
		return NULL;
	*feeder = (struct probe_feeder){ .base = { next_track, feed, close_feeder },
					 .reader = reader,
					 .events.frames.builder = builder };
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

// A function that was dropped after the last snapshot lacks nothing, except in a summary.
static bool find_undercounted(struct probe_reader *reader, struct tw_error *err)
{
	tw_time end = reader->recording->summary.len ? TW_TIME_MAX : -1;
	tw_vec_each(track, &reader->tracks.details)
		end = TW_MAX(end, track->raw_end);
	for (uint32_t i = 1; i < reader->catalog.entries.len; i++) {
		const struct tw_catalog_entry *entry = &reader->catalog.entries.items[i];
		bool dropped = entry->dropped_tsc &&
			       tw_tsc_to_time(&reader->tracks.scale, entry->dropped_tsc) <= end;
		if (!dropped && !tw_skips_some_calls(entry->skip))
			continue;
		struct tw_undercounted found = { .dropped = dropped,
						 .by_pointer =
							 entry->skip == TW_SKIP_CALLS_BY_POINTER };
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
