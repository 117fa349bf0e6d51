/* filter.h: applies a tw_filter: to tracks, to functions, and to spans that come by entry. */
#pragma once

#include "decoder/timeline/timeline.h"

static inline bool tw_filter_selects_calls(const struct tw_filter *filter)
{
	return filter->function || filter->call != TW_CALL_ANY;
}

// `wanted` is as in tw_filter.thread.
bool tw_thread_matches(const struct tw_thread *thread, const char *wanted);
struct tw_time_range tw_filter_range(const struct tw_timeline *timeline,
				     const struct tw_filter *filter, const struct tw_track *track);

typedef TW_VEC(struct tw_time_range) tw_time_ranges;
// Appends the ranges of the tracks that a filter can select from.
bool tw_filter_ranges(const struct tw_timeline *timeline, const struct tw_filter *filter,
		      tw_time_ranges *out, struct tw_error *err);

// tw_function_matches, memoized. Zero all but the first two fields.
struct tw_matcher {
	struct tw_functions *functions;
	const char *func;
	TW_VEC(uint8_t) known; // by function
};

bool tw_matcher_covers(struct tw_matcher *matcher, uint32_t function);

// The function whose call begins with a span. If the trace holds only a tail call of the trigger,
// that is not the span's own but `trigger`, the function that the track's trigger names.
static inline uint32_t tw_called_function(const struct tw_span *span, uint32_t trigger)
{
	return span->flags & TW_SPAN_TRIGGER ? trigger : span->function;
}

// A selected call whose callees are coming.
struct tw_subtree {
	bool open;
	uint32_t depth;
};

struct tw_span_filter {
	const struct tw_filter *filter;
	struct tw_matcher matcher;
	struct tw_subtree call, function; // close both at the start of a track
	uint32_t trigger;                 // the function of the track's trigger
	bool found_call;
	uint32_t call_flags; // of the spans of the call that was found, but not of its callees
};

// Removes all but the selected calls and their callees from the next batch of a track.
void tw_filter_spans(struct tw_span_filter *state, struct tw_span_batch *batch);
