#include "output/page/tracks.h"

#include "decoder/timeline/losses.h"
#include "output/page/json.h"

#define MAX_SAMPLES 500000

static void add_events(struct tw_buffer *out, const struct tw_timeline *timeline)
{
	const struct tw_sampling *sampling = &tw_timeline_recording(timeline)->setup.sampling;
	tw_json_open(out, "events", "[");
	for (uint32_t event = 0; event < sampling->count; event++) {
		tw_json_open(out, NULL, "{");
		tw_json_text(out, "name",
			     tw_sample_name(timeline, &(struct tw_sample){ .event = event }));
		tw_json_number(out, "period", (int64_t)sampling->events[event].period);
		tw_json_close(out, "}");
	}
	tw_json_close(out, "]");
}

// The samples of one event that lie among a track's spans.
struct sample_range {
	size_t first, end;
};

static struct sample_range samples_in(const struct tw_page_track *track,
				      const tw_placed_samples *samples)
{
	return (struct sample_range){ tw_first_sample_from(samples, track->start),
				      tw_first_sample_from(samples, track->end) };
}

// How many samples each event of each track may have.
static size_t room_for_samples(const struct tw_page_spans *spans,
			       const struct tw_timeline *timeline)
{
	size_t count = 0, lists = 0;
	tw_vec_each(track, &spans->tracks) {
		const struct tw_track_events *events = tw_timeline_events(timeline, track->track);
		for (uint32_t event = 0; event < events->sampled; event++) {
			struct sample_range range = samples_in(track, &events->samples[event]);
			count += range.end - range.first;
			lists += range.end > range.first;
		}
	}
	return count > MAX_SAMPLES ? MAX_SAMPLES / TW_MAX(lists, 1) : count;
}

// Keeps the latest if there is no room for all, and then counts the time before them as unsampled.
static void add_samples(struct tw_buffer *out, const struct tw_page_track *track,
			const struct tw_track_events *events, size_t room)
{
	tw_time dropped_until = -1;
	tw_json_open(out, "samples", "[");
	for (uint32_t event = 0; event < events->sampled; event++) {
		const struct tw_placed_sample *items = events->samples[event].items;
		struct sample_range range = samples_in(track, &events->samples[event]);
		if (range.end - range.first > room) {
			range.first = range.end - room;
			dropped_until = TW_MAX(dropped_until, items[range.first - 1].time + 1);
		}
		tw_json_open(out, NULL, "[");
		for (size_t i = range.first; i < range.end; i++) {
			tw_json_open(out, NULL, "[");
			tw_json_number(out, NULL, items[i].time - track->last_start);
			tw_json_number(out, NULL, items[i].sample->duration);
			tw_json_big_number(out, NULL, items[i].sample->address);
			tw_json_close(out, "]");
		}
		tw_json_close(out, "]");
	}
	tw_json_close(out, "]");
	tw_json_open(out, "unsampled", "[");
	if (dropped_until >= 0) {
		tw_json_number(out, NULL, track->start - track->last_start);
		tw_json_number(out, NULL, dropped_until - track->last_start);
	}
	tw_vec_each(time, &events->unsampled)
		tw_json_number(out, NULL, *time - track->last_start);
	tw_json_close(out, "]");
}

static void add_track(struct tw_buffer *out, const struct tw_timeline *timeline,
		      const struct tw_page_track *entry, size_t room)
{
	const struct tw_track *track = entry->track;
	tw_json_open(out, NULL, "{");
	tw_json_number(out, "index", track->index);
	tw_json_number(out, "snapshot", track->snapshot + 1);
	tw_json_number(out, "pid", track->thread->pid);
	tw_json_number(out, "tid", track->thread->tid);
	tw_json_text(out, "name", track->thread->name);
	tw_json_number(out, "spans", (int64_t)entry->spans);
	tw_json_bool(out, "baseline", entry->baseline);
	tw_json_bool(out, "wrapped", tw_track_has_wrapped(timeline, track));
	tw_json_big_number(out, "lastStart", (uint64_t)entry->last_start);
	tw_json_number(out, "zero",
		       tw_timeline_snapshot_start(timeline, track->snapshot) - entry->last_start);
	tw_json_number(out, "from", entry->traced_from - entry->last_start);
	tw_json_number(out, "until", entry->traced_until - entry->last_start);
	add_samples(out, entry, tw_timeline_events(timeline, track), room);
	tw_json_close(out, "}");
}

static void add_snapshot(struct tw_buffer *out, const struct tw_timeline *timeline, uint32_t index)
{
	const struct tw_snapshot *snapshot =
		&tw_timeline_recording(timeline)->snapshots.items[index];
	tw_json_open(out, NULL, "{");
	tw_json_number(out, "number", index + 1);
	tw_json_text(out, "reason", tw_reason_name(snapshot->reason));
	tw_json_number(out, "tid", snapshot->tid);
	tw_json_number(out, "wallMs", (int64_t)(snapshot->wall_ns / 1000000));
	tw_json_text(out, "captured", snapshot->captured);
	if (snapshot->has_ret)
		tw_json_big_number(out, "returned", snapshot->ret);
	tw_json_open(out, "args", "[");
	for (size_t i = 0; i < tw_snapshot_arg_count(snapshot); i++)
		tw_json_big_number(out, NULL, snapshot->args[i]);
	tw_json_close(out, "]}");
}

void tw_page_add_tracks(struct tw_buffer *out, const struct tw_page_spans *spans,
			const struct tw_timeline *timeline)
{
	add_events(out, timeline);
	size_t room = room_for_samples(spans, timeline);
	tw_json_open(out, "tracks", "[");
	tw_vec_each(entry, &spans->tracks)
		add_track(out, timeline, entry, room);
	tw_json_close(out, "]");

	tw_json_open(out, "snapshots", "[");
	uint32_t last = UINT32_MAX;
	tw_vec_each(entry, &spans->tracks) {
		if (!entry->baseline && entry->track->snapshot != last)
			add_snapshot(out, timeline, last = entry->track->snapshot);
	}
	tw_json_close(out, "]");
}
