/* spans.h: a cursor over the nested spans of a timeline, one track after another.
 *
 *	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
 *		tw_spans_open(timeline, filter, TW_BY_ENTRY, err);
 *	while (tw_spans_next_track(&spans))
 *		for (const struct tw_span *span; (span = tw_spans_next(&spans));)
 *			use(spans.track, span);
 *	return !spans.failed;
 *
 * Every cursor of the decoder works so. After a failure, which fills in `err`, it returns nothing
 * more. What it returns lasts until the next call. It may be closed early, and several may be open
 * at once on one thread.
 *
 * Invariant: every span ends exactly once, inside its parent. Where trace was lost, a span either
 * holds the gap and is marked has-gap, or stops at it and is marked cut. No guess passes as
 *measured. */
#pragma once

#include "decoder/timeline/timeline.h"

enum tw_order {
	TW_BY_ENTRY,  // parents before children, as `calls` prints them
	TW_ANY_ORDER, // faster, and without depths or the trigger flag
	TW_NO_SPANS,  // much faster: only each track's totals. Heeds only `snapshot` and `thread`
};

struct tw_span_cursor {
	const struct tw_track *track;
	struct tw_totals totals; // of the track, once tw_spans_next has returned null for it
	double cycles_per_ns;    // of the core, about the time of the last span; 0: unknown
	uint32_t trigger;        // by entry, the function of the track's trigger, if it has one
	bool failed;

	const struct tw_span *next, *end;
	struct tw_span_position *position;
};

struct tw_span_cursor tw_spans_open(struct tw_timeline *timeline, const struct tw_filter *filter,
				    enum tw_order order, struct tw_error *err);
// Moves to the next track, after reading what is left of this one. False at the end.
bool tw_spans_next_track(struct tw_span_cursor *cursor);
void tw_spans_close(struct tw_span_cursor *cursor);

// Sets `next` and `end` to the next batch of the track. False at the track's end.
bool tw_spans_next_batch(struct tw_span_cursor *cursor);

// Null at the track's end.
static inline const struct tw_span *tw_spans_next(struct tw_span_cursor *cursor)
{
	return cursor->next != cursor->end || tw_spans_next_batch(cursor) ? cursor->next++ : NULL;
}

// Adds the selected spans to `sums`, by function. This is faster than reading them.
bool tw_timeline_sum(struct tw_timeline *timeline, const struct tw_filter *filter, tw_costs *sums,
		     struct tw_error *err);
// Reads the totals of the selected tracks, for tw_timeline_seen and tw_timeline_track_seen.
bool tw_timeline_read_totals(struct tw_timeline *timeline, const struct tw_filter *filter,
			     struct tw_error *err);

// The function whose trigger took a snapshot; UINT32_MAX if none did, or its image is missing.
bool tw_snapshot_function(struct tw_timeline *timeline, const struct tw_snapshot *snapshot,
			  uint32_t *out, struct tw_error *err);
