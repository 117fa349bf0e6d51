#include "decoder/probe/tracks.h"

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

// The TSC of the program's first event, or 0.
static uint64_t first_tsc(struct tw_events events)
{
	for (struct tw_probe_event event; tw_events_next(&events, &event);)
		if (tw_event_from_program(&event))
			return event.tsc;
	return 0;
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
		uint64_t first = first_tsc(detail.events);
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

static void measure_track(struct tw_probe_tracks *tracks, const struct tw_snapshot *snapshot,
			  const struct tw_probe_costs *at_start, struct tw_probe_track *track)
{
	const struct tw_tsc_scale *scale = &tracks->scale;
	track->costs = tw_fit_costs(at_start, scale, track->events);
	track->raw_start = tw_tsc_to_time(scale, first_tsc(track->events));
	struct tw_probe_clock clock = { .costs = &track->costs,
					.raw = track->raw_start,
					.time = track->raw_start };
	struct tw_events events = track->events;
	for (struct tw_probe_event event; tw_events_next(&events, &event);) {
		if (!tw_event_from_program(&event)) {
			tw_probe_clock_skip(&clock, scale, &event);
			track->thinned_calls +=
				event.site == TW_EVENT_THINNED_BEGIN ? event.sp / 2 : 0;
			if (tw_event_bounds_thinned(&event))
				tw_probe_clock_advance(&clock, tw_tsc_to_time(scale, event.tsc),
						       event.site);
			continue;
		}
		tw_probe_clock_advance(&clock, tw_tsc_to_time(scale, event.tsc), event.site);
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
	tw_probe_clock_advance(&clock, track->raw_end, 0);
	track->removed = track->raw_end - clock.time;
}

static bool find_off_cpu(struct tw_probe_tracks *tracks, const struct tw_recording *recording)
{
	if (!tw_vec_fill(&tracks->off_cpu, recording->threads.len))
		return false;
	for (size_t i = 0; i < recording->threads.len; i++)
		if (!tw_off_cpu_find(&recording->threads.items[i], tracks->origin,
				     &tracks->off_cpu.items[i]))
			return false;
	tw_vec_each(track, &tracks->tracks) {
		struct tw_probe_track *detail = &tracks->details.items[track->index];
		const tw_off_cpu_list *all =
			&tracks->off_cpu.items[track->thread - recording->threads.items];
		if (!all->len)
			continue;
		size_t last = tw_off_cpu_after(all, detail->raw_end);
		detail->off_cpu = all->items + tw_off_cpu_after(all, detail->raw_start);
		detail->off_cpu_end = all->items + TW_MIN(last + 1, all->len);
	}
	return true;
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
	tw_vec_each(track, &out->tracks) {
		struct tw_probe_track *detail = &out->details.items[track->index];
		measure_track(out, &recording->snapshots.items[track->snapshot], &catalog->costs,
			      detail);
		track->start = detail->raw_start + detail->removed;
	}
	return find_off_cpu(out, recording) || tw_fail_memory(err);
}

void tw_probe_tracks_free(struct tw_probe_tracks *tracks)
{
	tw_vec_free(&tracks->batches);
	tw_vec_free(&tracks->tracks);
	tw_vec_free(&tracks->details);
	tw_vec_free(&tracks->calls);
	tw_vec_each(off_cpu, &tracks->off_cpu)
		tw_vec_free(off_cpu);
	tw_vec_free(&tracks->off_cpu);
}
