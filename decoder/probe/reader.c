// reader.c: walks a probe recording's tracks for the timeline. See decoder/spans/reader.h.
#include "decoder/spans/reader.h"

#include "base/cleanup.h"
#include "decoder/probe/frames.h"
#include "decoder/probe/overhead.h"

// How far a context switch may seem to cross an event, since the two come from different clocks.
#define CLOCKS_AGREE_WITHIN (2000LL * TW_TIME_SCALE)

struct probe_reader {
	struct tw_reader reader;
	const struct tw_recording *recording;
	struct tw_functions *functions;
	struct tw_catalog catalog;
	struct tw_probe_tracks tracks;
	FILE *notes; // null once the note on overhead is settled
};

struct walk {
	struct probe_reader *reader;
	struct tw_builder *builder;
	struct tw_probe_clock clock;
	struct tw_probe_frames frames;
	const struct tw_off_cpu *off_cpu, *off_cpu_end;
	struct tw_totals totals;
	bool in_gap;
};

static void advance(struct walk *walk, tw_time time)
{
	tw_time half_step = walk->clock.costs->resolution / 2;
	struct tw_moment moment = { time, TW_MAX(time - half_step, 0), time + half_step };
	tw_builder_advance(walk->builder, moment, true, 0);
}

// An off-CPU interval that an event falls into has lost its true end, and is left out.
static void show_off_cpu(struct walk *walk, const struct tw_probe_clock *before, bool is_last)
{
	const struct tw_probe_clock *after = &walk->clock;
	for (; walk->off_cpu < walk->off_cpu_end && walk->off_cpu->start < after->raw;
	     walk->off_cpu++) {
		const struct tw_off_cpu *off = walk->off_cpu;
		if (walk->in_gap || off->start + CLOCKS_AGREE_WITHIN < before->raw)
			continue;
		if (!is_last && off->end - CLOCKS_AGREE_WITHIN > after->raw) {
			if (off->start + CLOCKS_AGREE_WITHIN > after->raw)
				return; // it belongs after this event
			continue;
		}
		tw_time room = after->time - before->time;
		tw_time start = TW_MIN(tw_probe_clock_since(before, off->start), room);
		tw_time end = TW_MIN(tw_probe_clock_since(before, off->end), room);
		if (end <= start)
			continue;
		advance(walk, before->time + start);
		tw_builder_open(walk->builder, off->function, 0, 0);
		advance(walk, before->time + end);
		tw_builder_close(walk->builder,
				 is_last && off->end > after->raw ? TW_SPAN_CUT_END : 0);
		walk->totals.user_time -= end - start;
	}
}

static void move_to(struct walk *walk, tw_time raw, uint32_t site)
{
	if (walk->off_cpu < walk->off_cpu_end && walk->off_cpu->start < raw) {
		struct tw_probe_clock before = walk->clock;
		tw_probe_clock_advance(&walk->clock, raw, site);
		show_off_cpu(walk, &before, !site);
	} else {
		tw_probe_clock_advance(&walk->clock, raw, site);
	}
	walk->builder->drift = walk->clock.uncertainty;
	advance(walk, walk->clock.time);
	if (walk->in_gap) {
		tw_builder_close(walk->builder, 0);
		tw_builder_cut(walk->builder);
		walk->in_gap = false;
	}
}

static void begin_gap(struct walk *walk)
{
	if (walk->in_gap)
		return;
	tw_probe_frames_cut(&walk->frames);
	tw_builder_open(walk->builder, TW_FUNCTION_GAP + TW_GAP_LOST, 0, 0);
	walk->totals.gaps[TW_GAP_LOST]++;
	walk->in_gap = true;
}

static bool step(struct walk *walk, const struct tw_probe_event *event)
{
	struct probe_reader *reader = walk->reader;
	if (!tw_event_from_program(event)) {
		tw_probe_clock_skip(&walk->clock, &reader->tracks.scale, event);
		if (event->site == TW_EVENT_LOST)
			begin_gap(walk);
		return true;
	}
	uint32_t number = tw_event_function(event);
	const struct tw_catalog_entry *entry =
		&reader->catalog.entries.items[number < reader->catalog.entries.len ? number : 0];
	uint32_t function = entry->function;
	if (!function && !tw_catalog_function(&reader->catalog, reader->functions, number,
					      &function, walk->builder->err))
		return false;
	move_to(walk, tw_tsc_to_time(&reader->tracks.scale, event->tsc), event->site);
	tw_probe_frames_step(&walk->frames, event, function, entry->image_name);
	walk->totals.stamps++;
	return !walk->builder->failed;
}

static bool walk_stretch(struct probe_reader *reader, const struct tw_time_range *range,
			 struct tw_builder *builder)
{
	const struct tw_track *track = range->track;
	const struct tw_probe_track *detail = &reader->tracks.details.items[track->index];
	struct walk walk = {
		.reader = reader,
		.builder = builder,
		.clock = { .costs = &detail->costs,
			   .raw = detail->raw_start,
			   .time = track->start },
		.frames.builder = builder,
		.off_cpu = detail->off_cpu,
		.off_cpu_end = detail->off_cpu_end,
	};
	bool ok = tw_builder_begin(builder, range);
	struct tw_events events = detail->events;
	for (struct tw_probe_event event; ok && tw_events_next(&events, &event);)
		ok = step(&walk, &event);
	tw_probe_frames_free(&walk.frames);
	if (!ok)
		return false;
	move_to(&walk, detail->raw_end, 0);
	walk.totals.calls = detail->calls;
	walk.totals.returns = walk.totals.stamps - detail->calls;
	walk.totals.first = track->start;
	walk.totals.last = walk.clock.time;
	walk.totals.user_time += walk.clock.time - track->start;
	return tw_builder_end(builder, &walk.totals);
}

static bool walk_stretches(struct tw_reader *base, const struct tw_time_range *ranges, size_t count,
			   bool inlined, struct tw_builder *builder, struct tw_error *err)
{
	struct probe_reader *reader = (struct probe_reader *)base;
	(void)inlined; // the timeline has said that probes cannot see those
	if (!tw_note_overhead(reader->recording, &reader->tracks, &reader->catalog,
			      reader->functions, tw_take(reader->notes), err))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!walk_stretch(reader, &ranges[i], builder))
			return false;
	return true;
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

static void close_reader(struct tw_reader *base)
{
	struct probe_reader *reader = (struct probe_reader *)base;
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
	    !tw_probe_tracks_find(recording, &reader->catalog, &reader->tracks, err)) {
		close_reader(&reader->reader);
		return false;
	}
	reader->reader = (struct tw_reader){
		.tracks = reader->tracks.tracks.items,
		.track_count = reader->tracks.tracks.len,
		.origin = reader->tracks.origin,
		.unit = TW_UNIT_NS,
		.walk = walk_stretches,
		.add_zones = add_names,
		.close = close_reader,
	};
	*out = &reader->reader;
	return true;
}
