/* coverage.c: how much of a run the decoded trace covers, and what is missing from it. */
#include "analysis/profile/coverage.h"

#include "base/cleanup.h"

#include <string.h>

struct interval {
	tw_time start, end;
};

typedef TW_VEC(struct interval) intervals;

static int by_start(const void *a, const void *b)
{
	return TW_COMPARE(((const struct interval *)a)->start, ((const struct interval *)b)->start);
}

static tw_time between(uint64_t from, uint64_t until)
{
	uint64_t units = until > from ? until - from : 0;
	return (tw_time)TW_MIN(units, TW_TIME_MAX / TW_TIME_SCALE) * TW_TIME_SCALE;
}

static struct interval chosen_part(const struct tw_timeline *timeline,
				   const struct tw_filter *filter, const struct tw_track *track,
				   const struct tw_totals *totals)
{
	tw_time start = tw_timeline_snapshot_start(timeline, track->snapshot);
	struct interval part = { totals->first, totals->last };
	if (filter->until && filter->until < part.end - start)
		part.end = start + filter->until;
	if (filter->from > part.start - start)
		part.start = filter->from < part.end - start ? start + filter->from : part.end;
	return part;
}

static void join(intervals *parts, const struct tw_timeline *timeline, struct tw_coverage *out)
{
	bool timed = tw_timeline_unit(timeline) == TW_UNIT_NS;
	tw_time reach = 0;
	tw_vec_sort(parts, by_start);
	tw_vec_each(part, parts) {
		tw_time start = timed ? TW_MAX(part->start, reach) : part->start;
		tw_time more = TW_MAX(part->end - start, 0);
		tw_time_add(&out->covered, more);
		reach = TW_MAX(reach, part->end);
	}
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	if (!recording->ended || recording->unit != tw_timeline_unit(timeline))
		return;
	out->elapsed = TW_MAX(between(recording->began, recording->ended), out->covered);
	tw_time rest = between(tw_timeline_origin(timeline), recording->ended) - reach;
	out->to_the_end = out->snapshots == 1 && rest < out->elapsed / 100;
}

bool tw_coverage_measure(const struct tw_timeline *timeline, const struct tw_filter *filter,
			 struct tw_coverage *out, struct tw_error *err)
{
	*out = (struct tw_coverage){ 0 };
	tw_cleanup(tw_vec_free) intervals parts = { 0 };
	size_t count;
	const struct tw_track *tracks = tw_timeline_tracks(timeline, &count), *before = NULL;
	for (const struct tw_track *track = tracks; count--; track++) {
		const struct tw_totals *totals = tw_timeline_track_seen(timeline, track->index);
		if (!totals)
			continue;
		out->snapshots += !before || before->snapshot != track->snapshot;
		before = track;
		if (!tw_vec_push(&parts, chosen_part(timeline, filter, track, totals)))
			return tw_fail_memory(err);
	}
	join(&parts, timeline, out);
	return true;
}

void tw_coverage_describe(const struct tw_coverage *coverage, enum tw_unit unit,
			  struct tw_buffer *out)
{
	struct tw_shown covered = tw_show_time(coverage->covered, unit);
	// Code that ran outside a region was not stepped, so no clock has counted it.
	const char *whole = unit == TW_UNIT_NS ? "" : " stepped";
	if (!coverage->elapsed)
		tw_buffer_format(out, "%s", covered.text);
	else if (coverage->elapsed - coverage->covered <= coverage->elapsed / 1000)
		tw_buffer_format(out, "all %s%s", covered.text, whole);
	else
		tw_buffer_format(out, "%s%s of %s%s", coverage->to_the_end ? "the last " : "",
				 covered.text, tw_show_time(coverage->elapsed, unit).text, whole);
	if (coverage->snapshots > 1)
		tw_buffer_format(out, ", in %s snapshots", tw_show_count(coverage->snapshots).text);
}

const char *tw_clock_description(const struct tw_timeline *timeline)
{
	const struct tw_setup *setup = &tw_timeline_recording(timeline)->setup;
	if (tw_timeline_unit(timeline) == TW_UNIT_INSTRUCTIONS)
		return "instructions, not real time";
	if (tw_source_caps(setup->source)->patches_code)
		return "TSC, less the probes' cost";
	if (setup->pt.cyc)
		return "CPU cycles";
	return setup->pt.mtc ? "MTC packets" : "TSC packets";
}

uint64_t tw_gap_count(const struct tw_totals *totals)
{
	uint64_t count = 0;
	for (enum tw_gap gap = TW_GAP_NONE + 1; gap < TW_GAP_KINDS; gap++)
		count += totals->gaps[gap];
	return count;
}

void tw_gaps_describe(const struct tw_totals *totals, struct tw_buffer *out)
{
	uint64_t count = tw_gap_count(totals);
	tw_buffer_format(out, "%s gap%s", tw_show_count(count).text, count == 1 ? "" : "s");
	const char *lead = " (";
	for (enum tw_gap gap = TW_GAP_NONE + 1; gap < TW_GAP_KINDS; gap++) {
		if (totals->gaps[gap] == count && count)
			tw_buffer_format(out, "%s%s", lead, tw_gap_name(gap));
		else if (totals->gaps[gap])
			tw_buffer_format(out, "%s%s %s", lead,
					 tw_show_count(totals->gaps[gap]).text, tw_gap_name(gap));
		lead = totals->gaps[gap] ? ", " : lead;
	}
	tw_buffer_format(out, "%s", count ? ")" : "");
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
		if (!(*object)->anonymous && !(*object)->load(*object) &&
		    !tw_vec_push(out, *object))
			return tw_fail_memory(err);
	tw_vec_sort(out, by_name);
	return true;
}
