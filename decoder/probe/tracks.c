#include "decoder/probe/tracks.h"

#include "base/cleanup.h"
#include "decoder/probe/placement.h"

// A damaged batch is left as an empty one after a loss, so that it shows as a gap.
static bool add_batch(struct tw_probe_tracks *tracks, const struct tw_blob *blob)
{
	struct tw_cursor cur = tw_cursor_over(blob->data, blob->len);
	struct tw_probe_batch stored;
	struct tw_event_batch batch = { .snapshot = blob->snapshot,
					.tid = blob->tid,
					.lost_before = true,
					.order = tracks->batches.len };
	if (tw_probe_read_part(&cur, TW_PROBE_EVENTS, &stored, sizeof(stored))) {
		batch.data = cur.data + cur.pos;
		batch.count = tw_cursor_left(&cur) / sizeof(struct tw_probe_event);
		batch.until = stored.until;
		batch.lost_before = stored.lost_before;
		batch.lasting_sp = stored.lasting_sp;
	}
	return tw_vec_push(&tracks->batches, batch);
}

static int compare_tracks(const struct tw_event_batch *a, const struct tw_event_batch *b)
{
	return a->snapshot != b->snapshot ? TW_COMPARE(a->snapshot, b->snapshot)
					  : TW_COMPARE(a->tid, b->tid);
}

static int compare_batches(const void *a, const void *b)
{
	const struct tw_event_batch *first = a, *second = b;
	int order = compare_tracks(first, second);
	return order ? order : TW_COMPARE(first->order, second->order);
}

static bool find_tracks(struct tw_probe_tracks *tracks, const struct tw_recording *recording)
{
	uint64_t position = 0;
	const struct tw_event_batch *all_end = tracks->batches.items + tracks->batches.len;
	for (const struct tw_event_batch *batch = tracks->batches.items, *end; batch < all_end;
	     batch = end) {
		struct tw_track track = { .index = tracks->tracks.len,
					  .snapshot = batch->snapshot,
					  .thread = tw_recording_thread(recording, batch->tid),
					  .position = position };
		for (end = batch; end < all_end && !compare_tracks(batch, end); end++)
			track.bytes += end->count * sizeof(struct tw_probe_event);
		struct tw_probe_track detail = { .events = { batch, end, 0 } };
		uint64_t first = tw_first_event_tsc(detail.events);
		if (!first || !track.thread || track.snapshot >= recording->snapshots.len)
			continue;
		tracks->scale.origin =
			tracks->tracks.len ? TW_MIN(tracks->scale.origin, first) : first;
		position += track.bytes;
		if (!tw_vec_push(&tracks->tracks, track) || !tw_vec_push(&tracks->details, detail))
			return false;
	}
	return true;
}

// `kernel` is the thread's. False when memory runs out.
static bool measure_track(struct tw_probe_tracks *tracks, const struct tw_snapshot *snapshot,
			  const struct tw_probe_costs *at_start,
			  const struct tw_track_events *kernel, struct tw_probe_track *track)
{
	const struct tw_tsc_scale *scale = &tracks->scale;
	struct tw_cost_samples samples = { 0 };
	tw_cost_samples_add(&samples, at_start, scale, track->events);
	track->costs = tw_cost_samples_fit(&samples, at_start);
	track->raw_start = tw_tsc_to_time(scale, tw_first_event_tsc(track->events));
	struct tw_probe_clock clock = { .costs = &track->costs,
					.raw = track->raw_start,
					.time = track->raw_start };
	struct tw_placement placement = tw_placement_begin(kernel, &clock, &track->kernel);
	struct tw_events events = track->events;
	bool in_gap = false;
	for (struct tw_probe_event event; tw_events_next(&events, &event);) {
		if (!tw_event_from_program(&event)) {
			tw_probe_clock_skip(&clock, scale, &event);
			in_gap |= event.site == TW_EVENT_LOST;
			track->thinned_calls +=
				event.site == TW_EVENT_THINNED_BEGIN ? event.sp / 2 : 0;
			if (tw_event_bounds_thinned(&event)) {
				tw_placement_advance(&clock, &placement,
						     tw_tsc_to_time(scale, event.tsc), event.site,
						     in_gap);
				in_gap = event.site == TW_EVENT_THINNED_BEGIN;
			}
			continue;
		}
		tw_placement_advance(&clock, &placement, tw_tsc_to_time(scale, event.tsc),
				     event.site, in_gap);
		in_gap = false;
		track->calls += !tw_event_closes(&event);
		if (tw_event_function(&event) < tracks->calls.len)
			tracks->calls.items[tw_event_function(&event)] += !tw_event_closes(&event);
	}
	// Open calls lasted at least until the ring buffer was read. The track ends then, or at the
	// snapshot's time if that is earlier.
	tw_time until = tw_tsc_to_time(scale, events.end[-1].until);
	if (snapshot->time)
		until = TW_MIN(until, tw_time_since(tracks->origin, snapshot->time));
	track->raw_end = TW_MAX(clock.raw, until);
	tw_placement_advance(&clock, &placement, track->raw_end, 0, in_gap);
	track->removed = track->raw_end - clock.time;
	tw_placement_end(&placement, track->removed);
	return !placement.failed;
}

bool tw_probe_tracks_find(const struct tw_recording *recording, const struct tw_catalog *catalog,
			  struct tw_probe_tracks *out, struct tw_error *err)
{
	tw_vec_each(blob, &recording->blobs) {
		if (blob->kind != TW_BLOB_PROBE_EVENTS || !blob->tid)
			continue;
		if (!tw_probe_check_version(recording, blob, err))
			return false;
		if (!add_batch(out, blob))
			return tw_fail_memory(err);
	}
	tw_vec_sort(&out->batches, compare_batches);
	if ((out->batches.len && !find_tracks(out, recording)) ||
	    !tw_vec_fill(&out->calls, catalog->entries.len))
		return tw_fail_memory(err);
	if (out->tracks.len && !recording->setup.conv.mult)
		return tw_fail(err, TW_BAD_INPUT, "record it again",
			       "%s is damaged: it does not give the rate of its clock",
			       recording->path);

	out->scale.conv = recording->setup.conv;
	out->origin = out->tracks.len ? tw_perf_time(&out->scale.conv, out->scale.origin)
				      : recording->began;
	tw_cleanup(tw_track_events_list_free) tw_track_events_list kernel = { 0 };
	if (!tw_track_events_of_threads(recording, out->origin, &kernel))
		return tw_fail_memory(err);
	tw_vec_each(track, &out->tracks) {
		struct tw_probe_track *detail = &out->details.items[track->index];
		if (!measure_track(out, &recording->snapshots.items[track->snapshot],
				   &catalog->costs,
				   &kernel.items[track->thread - recording->threads.items], detail))
			return tw_fail_memory(err);
		track->start = detail->raw_start + detail->removed;
	}
	return true;
}

void tw_probe_tracks_free(struct tw_probe_tracks *tracks)
{
	tw_vec_free(&tracks->batches);
	tw_vec_free(&tracks->tracks);
	tw_vec_each(detail, &tracks->details)
		tw_track_events_free(&detail->kernel);
	tw_vec_free(&tracks->details);
	tw_vec_free(&tracks->calls);
}

tw_time tw_probe_tracks_place(const struct tw_probe_tracks *tracks, const struct tw_track *track,
			      uint64_t time)
{
	const struct tw_probe_track *detail = &tracks->details.items[track->index];
	tw_time raw = tw_time_since(tracks->origin, time);
	if (raw <= detail->raw_start || raw >= detail->raw_end)
		return raw <= detail->raw_start ? track->start : detail->raw_end;
	struct tw_probe_clock clock = { .costs = &detail->costs,
					.raw = detail->raw_start,
					.time = track->start };
	struct tw_events events = detail->events;
	for (struct tw_probe_event event; tw_events_next(&events, &event);) {
		tw_time next = tw_tsc_to_time(&tracks->scale, event.tsc);
		bool advances = tw_event_from_program(&event) || tw_event_bounds_thinned(&event);
		if (!tw_event_from_program(&event))
			tw_probe_clock_skip(&clock, &tracks->scale, &event);
		if (advances && next > raw)
			break;
		if (advances)
			tw_probe_clock_advance(&clock, next, event.site);
	}
	return clock.time + tw_probe_clock_since(&clock, raw);
}
