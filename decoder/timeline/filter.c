#include "decoder/timeline/filter.h"

#include <fnmatch.h>
#include <string.h>

// Trace on either side of --from and --until is decoded too, for the callers and the ends of the
// calls that cross them. This much makes a snapshot of the default size exact.
enum { MARGIN_BYTES = 4 << 20 };

bool tw_thread_matches(const struct tw_thread *thread, const char *wanted)
{
	char tid[16];
	snprintf(tid, sizeof(tid), "%d", thread->tid);
	return !wanted || !strcmp(wanted, tid) || !strcmp(wanted, thread->name) ||
	       !fnmatch(wanted, thread->name, 0);
}

static bool holds_call(const struct tw_timeline *timeline, const struct tw_filter *filter,
		       const struct tw_track *track)
{
	if (filter->call == TW_CALL_ID)
		return (filter->call_id - 1) / TW_IDS_PER_BYTE - track->position < track->bytes;
	return filter->call != TW_CALL_TRIGGER || tw_track_has_trigger(timeline, track);
}

struct tw_time_range tw_filter_range(const struct tw_timeline *timeline,
				     const struct tw_filter *filter, const struct tw_track *track)
{
	tw_time start = tw_timeline_snapshot_start(timeline, track->snapshot);
	return (struct tw_time_range){
		.track = track,
		.from = filter->from ? tw_time_sum(start, filter->from) : 0,
		.until = filter->until ? tw_time_sum(start, filter->until) : TW_TIME_MAX,
		.margin = MARGIN_BYTES,
	};
}

bool tw_filter_ranges(const struct tw_timeline *timeline, const struct tw_filter *filter,
		      tw_time_ranges *out, struct tw_error *err)
{
	size_t count;
	const struct tw_track *tracks = tw_timeline_tracks(timeline, &count);
	for (size_t i = 0; i < count; i++) {
		const struct tw_track *track = &tracks[i];
		struct tw_time_range range = tw_filter_range(timeline, filter, track);
		if ((!filter->snapshot || filter->snapshot == track->snapshot + 1) &&
		    track->start <= range.until && holds_call(timeline, filter, track) &&
		    tw_thread_matches(track->thread, filter->thread) && !tw_vec_push(out, range))
			return tw_fail_memory(err);
	}
	return true;
}

bool tw_matcher_covers(struct tw_matcher *matcher, uint32_t function)
{
	enum { UNKNOWN, NO, YES };
	if (!tw_vec_fill(&matcher->known, (size_t)function + 1))
		return tw_function_matches(matcher->functions, function, matcher->func);
	uint8_t *known = &matcher->known.items[function];
	if (*known == UNKNOWN)
		*known =
			tw_function_matches(matcher->functions, function, matcher->func) ? YES : NO;
	return *known == YES;
}

// A function entered by a tail call has its caller's depth, but is its callee all the same.
static bool continues(struct tw_subtree *subtree, const struct tw_span *span)
{
	subtree->open =
		subtree->open && (span->depth > subtree->depth ||
				  (span->depth == subtree->depth && span->flags & TW_SPAN_TAIL));
	return subtree->open;
}

static bool is_selected(struct tw_span_filter *state, struct tw_span *span)
{
	const struct tw_filter *filter = state->filter;
	bool in_function = continues(&state->function, span);
	if (filter->call != TW_CALL_ANY && !continues(&state->call, span)) {
		if (filter->call == TW_CALL_ID ? span->id != filter->call_id
					       : !(span->flags & TW_SPAN_TRIGGER))
			return false;
		state->call = (struct tw_subtree){ true, span->depth };
		state->found_call = true;
	}
	if (state->call.open && span->depth == state->call.depth)
		state->call_flags |= span->flags;
	if (!filter->function || in_function)
		return true;
	bool covered = tw_matcher_covers(&state->matcher, span->function) ||
		       tw_matcher_covers(&state->matcher, tw_called_function(span, state->trigger));
	state->function = (struct tw_subtree){ covered, span->depth };
	span->flags |= TW_SPAN_BEGINS_SELECTION;
	return state->function.open;
}

void tw_filter_spans(struct tw_span_filter *state, struct tw_span_batch *batch)
{
	size_t kept = 0;
	for (size_t i = 0; i < batch->len; i++)
		if (is_selected(state, &batch->items[i]) && kept++ != i)
			batch->items[kept - 1] = batch->items[i];
	batch->len = kept;
}
