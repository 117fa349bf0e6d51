/* markers.h: the instants that a timeline points out: triggers, gaps and crashes. */
#pragma once

#include "decoder/timeline/spans.h"

struct tw_marker {
	const struct tw_track *track;
	tw_time time;
	enum tw_gap gap; // TW_GAP_NONE: it marks what caused the track's snapshot
};

// Whether a marker belongs at the span's start.
static inline bool tw_span_has_marker(const struct tw_span *span)
{
	return span->flags & TW_SPAN_TRIGGER || tw_function_is_gap(span->function);
}

// False if the span has none.
static inline bool tw_span_marker(const struct tw_track *track, const struct tw_span *span,
				  struct tw_marker *out)
{
	bool gap = tw_function_is_gap(span->function);
	*out = (struct tw_marker){ track, span->start,
				   gap ? span->function - TW_FUNCTION_GAP : TW_GAP_NONE };
	return tw_span_has_marker(span);
}

// A crash has no span, so its marker goes at the last event of the track that `spans` has finished.
// False if the thread did not crash, or if the filter may have left that event out.
static inline bool tw_crash_marker(const struct tw_timeline *timeline,
				   const struct tw_filter *filter,
				   const struct tw_span_cursor *spans, struct tw_marker *out)
{
	const struct tw_track *track = spans->track;
	const struct tw_snapshot *snapshot =
		&tw_timeline_recording(timeline)->snapshots.items[track->snapshot];
	if (snapshot->reason != TW_REASON_CRASH || snapshot->tid != track->thread->tid ||
	    filter->until || filter->function || filter->call != TW_CALL_ANY)
		return false;
	*out = (struct tw_marker){ track, spans->totals.last, TW_GAP_NONE };
	return true;
}
