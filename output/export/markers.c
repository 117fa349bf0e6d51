#include "output/export/markers.h"

static const struct tw_snapshot *snapshot_of(const struct tw_export *job,
					     const struct tw_track *track)
{
	return &tw_timeline_recording(job->timeline)->snapshots.items[track->snapshot];
}

static struct tw_marker trigger_marker(const struct tw_export *job, const struct tw_track *track,
				       tw_time time)
{
	struct tw_marker marker = { .time = time, .kind = "trigger" };
	snprintf(marker.name.text, sizeof(marker.name.text), "snapshot %u: %s", track->snapshot + 1,
		 tw_reason_name(snapshot_of(job, track)->reason));
	return marker;
}

struct tw_marker tw_span_marker(const struct tw_export *job, const struct tw_track *track,
				const struct tw_span *span)
{
	if (!tw_function_is_gap(span->function))
		return trigger_marker(job, track, span->start);
	struct tw_marker marker = { .time = span->start, .kind = "gap" };
	snprintf(marker.name.text, sizeof(marker.name.text), "gap: %s",
		 tw_gap_name(span->function - TW_FUNCTION_GAP));
	return marker;
}

bool tw_crash_marker(const struct tw_export *job, const struct tw_track *track,
		     const struct tw_totals *totals, struct tw_marker *out)
{
	const struct tw_snapshot *snapshot = snapshot_of(job, track);
	const struct tw_filter *filter = job->filter;
	if (snapshot->reason != TW_REASON_CRASH || snapshot->tid != track->thread->tid ||
	    filter->until || filter->function || filter->call != TW_CALL_ANY)
		return false;
	*out = trigger_marker(job, track, totals->last);
	return true;
}
