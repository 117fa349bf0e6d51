#include "analysis/timeline/merge_plan.h"

#include "base/cleanup.h"
#include "decoder/timeline/calls.h"

#include <string.h>

#define ANY_GRAIN 64
#define FARTHEST (TW_MERGE_BANDS - 1)

// The shares of the limit for the bands nearest to the triggers, and for all the others. The rest
// is slack, as calls that cross from one band to the next make a count inexact.
#define NEAR_PART 2
#define FAR_PART 4

// By band and grain: how many spans there would be.
struct span_counts {
	uint64_t spans[TW_MERGE_BANDS][ANY_GRAIN + 1];
};

// What decides whether the next callee of one call begins a span.
struct siblings {
	unsigned caller;     // the coarsest grain at which the caller stays apart
	unsigned previous;   // the same for the callee before
	unsigned tail_calls; // the coarsest at which one of that callee's tail calls begins a span
	tw_time start;       // of the callee before
};

typedef TW_VEC(struct siblings) sibling_stack;

struct tw_merge_place tw_merge_place_of(const struct tw_merge_plan *plan,
					const struct tw_track *track, const struct tw_span *span)
{
	struct tw_merge_place place = { FARTHEST, tw_bit_length(span->end - span->start) };
	if (track->snapshot >= plan->focuses.len || !plan->focuses.items[track->snapshot].track)
		return place;
	const struct tw_merge_focus *focus = &plan->focuses.items[track->snapshot];
	tw_time distance = TW_MAX(TW_MAX(focus->start - span->end, span->start - focus->end), 0);
	place.band = distance || track != focus->track ? 1 + tw_bit_length(distance) : 0;
	if (!place.band && span->depth <= focus->depth)
		place.size = ANY_GRAIN;
	return place;
}

static bool set_focus(struct tw_merge_plan *plan, struct tw_merge_focus focus, struct tw_error *err)
{
	if (!tw_vec_fill(&plan->focuses, (size_t)focus.track->snapshot + 1))
		return tw_fail_memory(err);
	plan->focuses.items[focus.track->snapshot] = focus;
	return true;
}

// A snapshot that a thread caused without a trigger call, as by a crash, has its focus at its end.
static bool find_focuses(struct tw_timeline *timeline, const struct tw_filter *filter,
			 struct tw_merge_plan *plan, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	size_t count;
	for (const struct tw_track *track = tw_timeline_tracks(timeline, &count); count--;
	     track++) {
		const struct tw_totals *seen = tw_timeline_track_seen(timeline, track->index);
		if (seen && track->snapshot < recording->snapshots.len &&
		    recording->snapshots.items[track->snapshot].tid == track->thread->tid &&
		    !set_focus(plan, (struct tw_merge_focus){ track, seen->last, seen->last, 0 },
			       err))
			return false;
	}
	struct tw_filter triggers = { .snapshot = filter->snapshot,
				      .call = TW_CALL_TRIGGER,
				      .inlined = filter->inlined };
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, &triggers, err);
	for (const struct tw_call *call; (call = tw_calls_next(&calls));) {
		struct tw_merge_focus focus = { call->track, call->span.start, call->span.end,
						call->span.depth };
		if (!set_focus(plan, focus, err))
			return false;
	}
	return !calls.failed;
}

// The coarsest grain at which a span stays apart, or is the first of a merged one. This mirrors
// the rules in merging.c.
static unsigned begins_until(struct siblings *siblings, const struct tw_span *span, unsigned size)
{
	bool tail = span->flags & TW_SPAN_TAIL;
	unsigned apart = tw_bit_length(span->start ^ siblings->start);
	unsigned grain = TW_MAX(TW_MAX(size, siblings->previous), apart);
	grain = TW_MIN(TW_MAX(grain, tail ? 0 : siblings->tail_calls), siblings->caller);
	siblings->tail_calls = tail ? TW_MAX(siblings->tail_calls, grain) : 0;
	siblings->previous = size;
	siblings->start = span->start;
	return grain;
}

static bool count_track(struct tw_pruned_cursor *cursor, struct tw_merge_plan *plan,
			struct span_counts *counts, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_ancestry open = { 0 };
	tw_cleanup(tw_vec_free) sibling_stack stack = { 0 };
	if (!tw_vec_push(&stack, (struct siblings){ ANY_GRAIN, ANY_GRAIN, 0, 0 }))
		return tw_fail_memory(err);
	for (const struct tw_span *span; (span = tw_pruned_next(cursor)); plan->spans++) {
		tw_ancestry_parent(&open, span);
		stack.len = open.len + 1;
		struct tw_merge_place place = tw_merge_place_of(plan, cursor->spans.track, span);
		counts->spans[place.band][begins_until(tw_vec_last(&stack), span, place.size)]++;
		if (!tw_vec_push(&stack, (struct siblings){ place.size, ANY_GRAIN, 0, 0 }))
			return tw_fail_memory(err);
		if (!tw_ancestry_push(&open, span, 0, err))
			return false;
	}
	return true;
}

static bool count_spans(struct tw_pruned_cursor *cursor, struct tw_merge_plan *plan,
			struct span_counts *counts, struct tw_error *err)
{
	while (tw_spans_next_track(&cursor->spans))
		if (!count_track(cursor, plan, counts, err))
			return false;
	for (size_t band = 0; band < TW_MERGE_BANDS; band++)
		for (size_t grain = ANY_GRAIN; grain-- > 0;)
			counts->spans[band][grain] += counts->spans[band][grain + 1];
	return !cursor->spans.failed;
}

// The finest grain at which the bands from `first` to `last` fit in `room`.
static uint8_t finest_grain(const struct span_counts *counts, size_t first, size_t last,
			    uint64_t room)
{
	for (uint8_t grain = 0; grain < ANY_GRAIN; grain++) {
		uint64_t spans = 0;
		for (size_t band = first; band <= last; band++)
			spans += counts->spans[band][grain];
		if (spans <= room)
			return grain;
	}
	return ANY_GRAIN;
}

// Invariant: no band has a finer grain than a nearer one, so a callee never has a finer one than
// its caller.
static void choose_grains(const struct span_counts *counts, uint64_t limit,
			  struct tw_merge_plan *plan)
{
	uint64_t room = limit / NEAR_PART;
	size_t band = 0;
	for (; band < FARTHEST && counts->spans[band][0] <= room; band++)
		room -= counts->spans[band][0];
	uint8_t far = finest_grain(counts, band, FARTHEST, limit / FAR_PART);
	memset(plan->grains + band, far, TW_MERGE_BANDS - band);
	uint8_t between = finest_grain(counts, band, band, room);
	if (band < FARTHEST)
		plan->grains[band] = TW_MIN(between, far);
}

bool tw_merge_plan_make(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_pruning pruning, uint64_t limit, struct tw_merge_plan *out,
			struct tw_error *err)
{
	tw_cleanup(tw_free) struct span_counts *counts = calloc(1, sizeof(*counts));
	if (!counts)
		return tw_fail_memory(err);
	if (filter->call != TW_CALL_ID && !find_focuses(timeline, filter, out, err))
		return false;
	tw_cleanup(tw_pruned_close) struct tw_pruned_cursor cursor =
		tw_pruned_open(timeline, filter, pruning, err);
	if (!count_spans(&cursor, out, counts, err))
		return false;
	out->merges = out->spans > limit;
	if (out->merges)
		choose_grains(counts, limit, out);
	return true;
}

tw_time tw_merge_plan_coarsest(const struct tw_merge_plan *plan)
{
	unsigned grain = plan->grains[FARTHEST];
	return grain == ANY_GRAIN ? TW_TIME_MAX : ((tw_time)1 << grain) / 2;
}
