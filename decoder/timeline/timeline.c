#include "decoder/timeline/timeline.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "base/map.h"
#include "base/wording.h"
#include "decoder/callstack/flow_reader.h"
#include "decoder/probe/reader.h"
#include "decoder/pt/verify.h"
#include "decoder/summary/stored.h"

struct seen_track {
	struct tw_totals totals;
	bool seen;
};

struct tw_timeline {
	const struct tw_recording *recording;
	FILE *notes;
	bool is_parallel, keeps_all;
	struct tw_functions *functions;
	struct tw_short_names *short_names;
	struct tw_flow *flow; // null for a source without branches
	struct tw_reader *reader;
	TW_VEC(tw_time) snapshot_starts;
	TW_VEC(struct seen_track) tracks_seen;
	struct tw_map call_flags; // by id
	struct tw_totals seen;
	tw_time seen_length;       // of those tracks, end to end
	struct tw_summary summary; // zeroed until it is read
};

static bool open_reader(struct tw_timeline *timeline, const struct tw_decode_options *options,
			struct tw_error *err)
{
	const struct tw_recording *recording = timeline->recording;
	if (!tw_source_caps(recording->setup.source)->has_branches)
		return tw_probe_reader_open(recording, options, timeline->functions,
					    &timeline->reader, err);
	return tw_verify_guessed_images(recording, options, err) &&
	       tw_flow_open(recording, options, &timeline->flow, err) &&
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
	timeline->is_parallel = options->jobs != 1;
	if (!tw_functions_create(&timeline->functions, err) || !open_reader(timeline, options, err))
		return false;
	const struct tw_track_list *tracks = &timeline->reader->tracks;
	timeline->short_names = tw_recording_short_names(recording, timeline->functions);
	if (!timeline->short_names || !tw_vec_fill(&timeline->tracks_seen, tracks->len) ||
	    !tw_vec_fill(&timeline->snapshot_starts, recording->snapshots.len))
		return tw_fail_memory(err);
	for (size_t i = 0; i < tracks->len; i++) {
		const struct tw_track *track = &tracks->items[i];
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
	tw_short_names_destroy(&self->short_names);
	tw_functions_destroy(&self->functions);
	tw_vec_free(&self->snapshot_starts);
	tw_vec_free(&self->tracks_seen);
	tw_map_free(&self->call_flags);
	tw_summary_free(&self->summary);
	free(self);
}

const struct tw_recording *tw_timeline_recording(const struct tw_timeline *timeline)
{
	return timeline->recording;
}

struct tw_short_names *tw_timeline_short_names(struct tw_timeline *timeline)
{
	return timeline->short_names;
}

struct tw_functions *tw_timeline_functions(struct tw_timeline *timeline)
{
	return timeline->functions;
}

bool tw_timeline_is_parallel(const struct tw_timeline *timeline)
{
	return timeline->is_parallel;
}

void tw_timeline_keep_all(struct tw_timeline *timeline, bool keeps_all)
{
	timeline->keeps_all = keeps_all;
}

size_t tw_timeline_log_limit(const struct tw_timeline *timeline)
{
	return timeline->keeps_all ? SIZE_MAX : TW_WINDOW_LOG_LIMIT;
}

const struct tw_track *tw_timeline_tracks(const struct tw_timeline *timeline, size_t *count)
{
	*count = timeline->reader->tracks.len;
	return timeline->reader->tracks.items;
}

uint64_t tw_timeline_origin(const struct tw_timeline *timeline)
{
	return timeline->reader->tracks.origin;
}

enum tw_unit tw_timeline_unit(const struct tw_timeline *timeline)
{
	return timeline->reader->tracks.unit;
}

tw_time tw_timeline_snapshot_start(const struct tw_timeline *timeline, uint32_t snapshot)
{
	return snapshot < timeline->snapshot_starts.len ? timeline->snapshot_starts.items[snapshot]
							: 0;
}

const struct tw_track_events *tw_timeline_events(const struct tw_timeline *timeline,
						 const struct tw_track *track)
{
	return timeline->reader->events(timeline->reader, track);
}

tw_time tw_timeline_place(const struct tw_timeline *timeline, const struct tw_track *track,
			  uint64_t time)
{
	const struct tw_reader *reader = timeline->reader;
	return reader->place ? reader->place(reader, track, time)
			     : tw_time_since(reader->tracks.origin, time);
}

bool tw_timeline_flow(struct tw_timeline *timeline, struct tw_flow **out, struct tw_error *err)
{
	*out = timeline->flow;
	return *out ||
	       tw_fail(err, TW_UNAVAILABLE,
		       TW_CLI_OR_LIBRARY(
			       "record with --source pt (Intel PT) or --source step --region FUNC (any machine)",
			       "record with the source pt or step"),
		       "%s has no branches: the probe source records only entries and exits",
		       timeline->recording->path);
}

const struct tw_totals *tw_timeline_seen(const struct tw_timeline *timeline)
{
	return timeline->summary.stored ? &timeline->summary.totals : &timeline->seen;
}

bool tw_timeline_read_summary(struct tw_timeline *timeline, struct tw_error *err)
{
	if (timeline->summary.stored)
		return true;
	if (!tw_summary_decode(timeline->recording, timeline->functions, &timeline->summary, err))
		return false;
	tw_time length = 0;
	tw_vec_each(cost, &timeline->summary.costs)
		tw_time_add(&length, cost->self);
	if (length == TW_TIME_MAX)
		tw_note(timeline->notes,
			"the threads' times add up to over %d days, so sums of time may be wrong",
			TW_MAX_DAYS);
	return true;
}

const struct tw_summary *tw_timeline_summary(const struct tw_timeline *timeline,
					     const struct tw_filter *filter)
{
	return filter->summary ? &timeline->summary : NULL;
}

const struct tw_totals *tw_timeline_track_seen(const struct tw_timeline *timeline, uint32_t track)
{
	const struct seen_track *known = &timeline->tracks_seen.items[track];
	return known->seen ? &known->totals : NULL;
}

struct tw_reader *tw_timeline_reader(struct tw_timeline *timeline)
{
	return timeline->reader;
}

FILE *tw_timeline_notes(const struct tw_timeline *timeline)
{
	return timeline->notes;
}

bool tw_timeline_add_call_flags(struct tw_timeline *timeline, uint64_t id, uint32_t flags)
{
	uint64_t *known = tw_map_insert(&timeline->call_flags, id);
	if (known)
		*known |= flags;
	return known;
}

uint32_t tw_timeline_call_flags(const struct tw_timeline *timeline, uint64_t id)
{
	const uint64_t *known = tw_map_find(&timeline->call_flags, id);
	return known ? *known : 0;
}

void tw_timeline_add_seen(struct tw_timeline *timeline, const struct tw_track *track,
			  const struct tw_totals *totals)
{
	struct seen_track *known = &timeline->tracks_seen.items[track->index];
	if (known->seen)
		return;
	*known = (struct seen_track){ *totals, true };
	tw_time length = tw_time_sum(timeline->seen_length, totals->last - totals->first);
	if (length == TW_TIME_MAX && timeline->seen_length != TW_TIME_MAX)
		tw_note(timeline->notes,
			"these threads' times add up to over %d days, so sums of time may be wrong; choose fewer with %s",
			TW_MAX_DAYS,
			TW_CLI_OR_LIBRARY("--thread or --snapshot", "`thread` or `snapshot`"));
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

tw_time tw_recorded_time(const struct tw_timeline *timeline, const struct tw_track *track)
{
	const struct tw_recording *recording = timeline->recording;
	if (!tw_track_has_trigger(timeline, track) || recording->unit != tw_timeline_unit(timeline))
		return 0;
	const struct tw_snapshot *snapshot = &recording->snapshots.items[track->snapshot];
	// A marker's duration is the program's own figure, and need not be that of any call.
	if (snapshot->reason == TW_REASON_MARKER ||
	    snapshot->duration >= TW_TIME_MAX / TW_TIME_SCALE / 2)
		return 0;
	return (tw_time)snapshot->duration * TW_TIME_SCALE;
}
