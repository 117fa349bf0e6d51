#include "decoder/timeline/losses.h"

#include "base/cleanup.h"
#include "decoder/timeline/calls.h"

// A trigger call whose snapshot does not give its length was shorter than this.
#define UNTIMED_CALL (10000000LL * TW_TIME_SCALE)

static bool selects_end(const struct tw_recording *recording, const struct tw_filter *filter)
{
	return !filter->snapshot || filter->snapshot == recording->snapshots.len;
}

bool tw_omission_applies(const struct tw_recording *recording, const struct tw_filter *filter,
			 const struct tw_omission *omission)
{
	switch (omission->kind) {
	case TW_OMITTED_REST:
		return selects_end(recording, filter);
	case TW_OMITTED_SNAPSHOTS:
		return !filter->snapshot && !filter->summary;
	case TW_OMITTED_HISTORY:
		return !filter->summary &&
		       (!filter->snapshot || filter->snapshot == omission->snapshot + 1);
	case TW_OMITTED_SWITCHES: // no call is missing
	case TW_OMITTED_SAMPLES:
		return false;
	default:
		return true;
	}
}

size_t tw_untraced_threads(const struct tw_recording *recording, const struct tw_filter *filter)
{
	size_t count = 0;
	tw_vec_each(thread, &recording->threads)
		count += thread->untraced && tw_thread_matches(thread, filter->thread);
	return count;
}

bool tw_track_has_wrapped(const struct tw_timeline *timeline, const struct tw_track *track)
{
	uint64_t ring = tw_timeline_recording(timeline)->setup.buffer_bytes;
	// The bytes before the oldest PSB are dropped, so a full ring gives less than its size.
	return ring && track->bytes > ring / 4 * 3;
}

bool tw_ring_has_wrapped(const struct tw_timeline *timeline, const struct tw_filter *filter)
{
	size_t count;
	for (const struct tw_track *track = tw_timeline_tracks(timeline, &count); count--; track++)
		if (!filter->summary && tw_track_has_wrapped(timeline, track) &&
		    (!filter->snapshot || filter->snapshot == track->snapshot + 1) &&
		    tw_thread_matches(track->thread, filter->thread))
			return true;
	return false;
}

static enum tw_function_loss loss_of(const struct tw_undercounted *undercounted)
{
	if (undercounted->dropped)
		return TW_LOSS_DROPPED;
	return undercounted->by_pointer ? TW_LOSS_BY_POINTER : TW_LOSS_UNPROBED;
}

size_t tw_undercounted_functions(struct tw_timeline *timeline, enum tw_function_loss loss,
				 uint32_t *out, size_t room)
{
	size_t count = 0;
	tw_vec_each(undercounted, &tw_timeline_reader(timeline)->undercounted)
		if (loss_of(undercounted) == loss && count++ < room)
			out[count - 1] = undercounted->function;
	return count;
}

static unsigned losses_of_recording(const struct tw_recording *recording,
				    const struct tw_filter *filter)
{
	unsigned losses = tw_untraced_threads(recording, filter) ? TW_LOSS_OMITTED : 0;
	tw_vec_each(omission, &recording->omissions)
		losses |= tw_omission_applies(recording, filter, omission) ? TW_LOSS_OMITTED : 0;
	return losses |
	       (recording->cut_off && selects_end(recording, filter) ? TW_LOSS_CUT_OFF : 0);
}

// Finding the trigger call decodes its track again, which is needless unless the ring buffer was
// about full, and held little more than that call.
static bool may_have_wrapped(const struct tw_timeline *timeline, const struct tw_track *track,
			     const struct tw_totals *totals)
{
	uint64_t ring = tw_timeline_recording(timeline)->setup.buffer_bytes;
	tw_time length = tw_recorded_time(timeline, track);
	return ring && track->bytes >= ring / 4 &&
	       (totals->last - totals->first) / 2 <= (length ? length : UNTIMED_CALL);
}

static bool add_track(struct tw_timeline *timeline, const struct tw_filter *filter,
		      const struct tw_track *track, unsigned *losses, struct tw_error *err)
{
	const struct tw_totals *totals = tw_timeline_track_seen(timeline, track->index);
	if (!totals)
		return true;
	bool gaps = tw_totals_gaps(totals), only_trigger = filter->call == TW_CALL_TRIGGER;
	struct tw_call trigger = { 0 };
	if (((gaps && only_trigger) || may_have_wrapped(timeline, track, totals)) &&
	    !tw_trigger_call_of(timeline, track, &trigger, err))
		return false;
	if (gaps && (!only_trigger || !trigger.track || trigger.span.flags & TW_SPAN_PARTIAL))
		*losses |= TW_LOSS_GAP;
	if (trigger.track && tw_call_has_wrapped(timeline, &trigger))
		*losses |= TW_LOSS_WRAPPED;
	return true;
}

bool tw_losses_find(struct tw_timeline *timeline, const struct tw_filter *filter, unsigned *out,
		    struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_time_ranges ranges = { 0 };
	if (!tw_filter_ranges(timeline, filter, &ranges, err))
		return false;
	*out = 0;
	// Nearly every program may call some function through a pointer, so that says nothing of
	// it.
	tw_vec_each(undercounted, &tw_timeline_reader(timeline)->undercounted)
		*out |= loss_of(undercounted) & ~TW_LOSS_BY_POINTER;
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	if (summary) {
		*out |= losses_of_recording(tw_timeline_recording(timeline), filter) |
			(tw_totals_gaps(&summary->totals) ? TW_LOSS_GAP : 0) |
			(summary->lacks_stacks && filter->function ? TW_LOSS_STACKS : 0);
		return true;
	}
	uint32_t flags = filter->call == TW_CALL_ID
				 ? tw_timeline_call_flags(timeline, filter->call_id)
				 : TW_SPAN_PARTIAL;
	// What --from and --until cut off was not asked for.
	if (filter->call == TW_CALL_ID && (filter->from || filter->until))
		flags &= ~TW_SPAN_CUT;
	if (!(flags & TW_SPAN_PARTIAL))
		return true;
	unsigned of_tracks = 0;
	tw_vec_each(range, &ranges)
		if (!add_track(timeline, filter, range->track, &of_tracks, err))
			return false;
	if (filter->call != TW_CALL_ID)
		*out |= of_tracks | losses_of_recording(tw_timeline_recording(timeline), filter);
	else if (of_tracks & TW_LOSS_WRAPPED && flags & TW_SPAN_CUT_START)
		*out |= flags & TW_SPAN_HAS_GAP ? of_tracks : TW_LOSS_WRAPPED;
	else
		*out |= (flags & TW_SPAN_HAS_GAP ? TW_LOSS_GAP : 0) |
			(flags & TW_SPAN_CUT ? TW_LOSS_CUT_CALL : 0);
	return true;
}

unsigned tw_losses_of_function(struct tw_timeline *timeline, unsigned losses, uint32_t function)
{
	// A gap hides no other gap.
	losses &= ~(TW_LOSS_OF_FUNCTIONS | (tw_function_is_gap(function) ? TW_LOSS_GAP : 0));
	tw_vec_each(undercounted, &tw_timeline_reader(timeline)->undercounted)
		if (undercounted->function == function)
			losses |= loss_of(undercounted);
	return losses;
}

unsigned tw_losses_of_name(struct tw_timeline *timeline, unsigned losses, const char *func)
{
	losses &= ~TW_LOSS_OF_FUNCTIONS;
	tw_vec_each(undercounted, &tw_timeline_reader(timeline)->undercounted)
		if (func && tw_function_matches(tw_timeline_functions(timeline),
						undercounted->function, func))
			losses |= loss_of(undercounted);
	return losses;
}

unsigned tw_losses_of_trigger(struct tw_timeline *timeline, const char *func)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	unsigned losses = recording->cut_off ? TW_LOSS_CUT_OFF : 0;
	if (tw_untraced_threads(recording, &(struct tw_filter){ 0 }))
		losses |= TW_LOSS_OMITTED;
	tw_vec_each(omission, &recording->omissions)
		if (omission->kind == TW_OMITTED_UNKNOWN || omission->kind == TW_OMITTED_REST ||
		    omission->kind == TW_OMITTED_THREADS || omission->kind == TW_OMITTED_PROBES)
			losses |= TW_LOSS_OMITTED;
	return tw_losses_of_name(timeline, losses, func);
}
