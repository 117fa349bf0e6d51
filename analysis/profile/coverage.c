/* coverage.c: how much of a run the decoded trace covers, and what is missing from it. */
#include "analysis/profile/coverage.h"

#include "base/cleanup.h"

#include <string.h>

typedef TW_VEC(struct tw_time_range) time_ranges;

static int by_start(const void *a, const void *b)
{
	return TW_COMPARE(((const struct tw_time_range *)a)->from,
			  ((const struct tw_time_range *)b)->from);
}

static tw_time between(uint64_t from, uint64_t until)
{
	uint64_t units = until > from ? until - from : 0;
	return (tw_time)TW_MIN(units, TW_TIME_MAX / TW_TIME_SCALE) * TW_TIME_SCALE;
}

static struct tw_time_range filtered_range(const struct tw_timeline *timeline,
					   const struct tw_filter *filter,
					   const struct tw_track *track,
					   const struct tw_totals *totals)
{
	tw_time start = tw_timeline_snapshot_start(timeline, track->snapshot);
	struct tw_time_range part = { .from = totals->first, .until = totals->last };
	if (filter->until && filter->until < part.until - start)
		part.until = start + filter->until;
	if (filter->from > part.from - start)
		part.from = filter->from < part.until - start ? start + filter->from : part.until;
	return part;
}

// Takes the union of the ranges, and compares it with the length of the run.
static void merge(time_ranges *parts, const struct tw_timeline *timeline, struct tw_coverage *out)
{
	bool timed = tw_timeline_unit(timeline) == TW_UNIT_NS;
	tw_time end = 0;
	tw_vec_sort(parts, by_start);
	tw_vec_each(part, parts) {
		tw_time start = timed ? TW_MAX(part->from, end) : part->from;
		tw_time more = TW_MAX(part->until - start, 0);
		tw_time_add(&out->covered, more);
		end = TW_MAX(end, part->until);
	}
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	if (!recording->ended || recording->unit != tw_timeline_unit(timeline))
		return;
	out->elapsed = TW_MAX(between(recording->began, recording->ended), out->covered);
	out->complete = out->elapsed - out->covered <= out->elapsed / 1000;
	tw_time rest = between(tw_timeline_origin(timeline), recording->ended) - end;
	out->to_the_end = out->snapshots == 1 && rest < out->elapsed / 100;
}

static void measure_summary(const struct tw_recording *recording, const struct tw_summary *summary,
			    struct tw_coverage *out)
{
	out->of_summary = true;
	out->share_seen = tw_summary_share_seen(summary);
	out->covered = between(summary->began, summary->time);
	out->complete = !recording->cut_off && out->share_seen == 1;
	out->elapsed = recording->cut_off ? 0 : out->covered;
}

bool tw_coverage_measure(const struct tw_timeline *timeline, const struct tw_filter *filter,
			 struct tw_coverage *out, struct tw_error *err)
{
	*out = (struct tw_coverage){ 0 };
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	if (summary) {
		measure_summary(tw_timeline_recording(timeline), summary, out);
		return true;
	}
	tw_cleanup(tw_vec_free) time_ranges parts = { 0 };
	size_t count;
	const struct tw_track *tracks = tw_timeline_tracks(timeline, &count), *previous = NULL;
	for (const struct tw_track *track = tracks; count--; track++) {
		const struct tw_totals *totals = tw_timeline_track_seen(timeline, track->index);
		if (!totals)
			continue;
		out->snapshots += !previous || previous->snapshot != track->snapshot;
		previous = track;
		if (!tw_vec_push(&parts, filtered_range(timeline, filter, track, totals)))
			return tw_fail_memory(err);
	}
	merge(&parts, timeline, out);
	return true;
}

bool tw_nothing_decoded(const struct tw_timeline *timeline, const struct tw_filter *filter)
{
	const struct tw_totals *seen = tw_timeline_seen(timeline);
	if (seen->instructions || seen->calls || seen->returns || filter->from || filter->until)
		return false;
	size_t count;
	tw_timeline_tracks(timeline, &count);
	return tw_totals_gaps(seen) || (!count && tw_timeline_recording(timeline)->streams.len);
}

static int by_name(const void *a, const void *b)
{
	const struct tw_object *const *left = a, *const *right = b;
	int order = strcmp((*left)->name, (*right)->name);
	return order ? order : TW_COMPARE((*left)->index, (*right)->index);
}

bool tw_missing_images(const struct tw_recording *recording, tw_objects *out, struct tw_error *err)
{
	tw_vec_each(object, &recording->objects)
		if (!(*object)->anonymous &&
		    (!(*object)->is_kernel || recording->setup.pt.follows_kernel) &&
		    !(*object)->load(*object) && !tw_vec_push(out, *object))
			return tw_fail_memory(err);
	tw_vec_sort(out, by_name);
	return true;
}
