/* snapshots.c: how much history each snapshot holds, and how long its trigger call took. */
#include "analysis/profile/snapshots.h"

#include "base/cleanup.h"
#include "decoder/timeline/calls.h"

static bool find_histories(struct tw_timeline *timeline, const struct tw_filter *filter,
			   tw_snapshot_list *all, struct tw_error *err)
{
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_NO_SPANS, err);
	while (tw_spans_next_track(&spans)) {
		tw_spans_next(&spans); // returns no span, but reads the totals
		if (spans.track->snapshot >= all->len)
			continue;
		struct tw_snapshot_summary *row = &all->items[spans.track->snapshot];
		row->first =
			row->decoded ? TW_MIN(row->first, spans.totals.first) : spans.totals.first;
		row->last = TW_MAX(row->last, spans.totals.last);
		row->history = row->last - row->first;
		row->decoded = true;
	}
	return !spans.failed;
}

// The collector cannot time a short call that it caught with breakpoints, but the decoder can.
static bool find_durations(struct tw_timeline *timeline, struct tw_filter filter,
			   tw_snapshot_list *all, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	bool untimed = false;
	for (size_t i = 0; i < all->len; i++) {
		const struct tw_snapshot *snapshot = &recording->snapshots.items[i];
		if (snapshot->duration < TW_TIME_MAX / TW_TIME_SCALE &&
		    recording->unit == tw_timeline_unit(timeline))
			all->items[i].duration = (tw_time)snapshot->duration * TW_TIME_SCALE;
		untimed |= !all->items[i].duration && (snapshot->reason == TW_REASON_TRIGGER ||
						       snapshot->reason == TW_REASON_REGION);
	}
	if (!untimed)
		return true;
	filter.call = TW_CALL_TRIGGER;
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, &filter, err);
	for (const struct tw_call *call; (call = tw_calls_next(&calls));) {
		size_t i = call->track->snapshot;
		if (i < all->len && !all->items[i].duration && tw_call_is_timed(call))
			all->items[i].duration = tw_call_time(call);
	}
	return !calls.failed;
}

static int compare_snapshots(const void *a, const void *b, void *order)
{
	const struct tw_snapshot_summary *left = a, *right = b;
	int result = *(enum tw_snapshot_order *)order == TW_SNAPSHOTS_BY_DURATION
			     ? TW_COMPARE(right->duration, left->duration)
			     : TW_COMPARE(right->history, left->history);
	return result ? result : TW_COMPARE(left->index, right->index);
}

bool tw_snapshots_list(struct tw_timeline *timeline, const struct tw_filter *filter,
		       enum tw_snapshot_order order, tw_time min_duration, tw_snapshot_list *out,
		       struct tw_error *err)
{
	size_t count = tw_timeline_recording(timeline)->snapshots.len;
	if (!tw_vec_fill(out, count))
		return tw_fail_memory(err);
	if (!find_histories(timeline, filter, out, err) ||
	    !find_durations(timeline, *filter, out, err))
		return false;
	out->len = 0;
	for (size_t i = 0; i < count; i++) {
		struct tw_snapshot_summary *row = &out->items[i];
		row->index = i;
		if (!tw_snapshot_function(timeline,
					  &tw_timeline_recording(timeline)->snapshots.items[i],
					  &row->function, err))
			return false;
		if ((!filter->snapshot || filter->snapshot == i + 1) &&
		    (!filter->thread || row->decoded) && row->duration >= min_duration)
			out->items[out->len++] = *row;
	}
	if (out->len && order != TW_SNAPSHOTS_BY_NUMBER)
		qsort_r(out->items, out->len, sizeof(*out->items), compare_snapshots, &order);
	return true;
}
