/* calls.h: a cursor over the calls of a function, and the one definition of a call.
 *
 * A call lasts from a function's entry until control returns to its caller. That is its span
 * together with the spans of the tail calls that follow, and it is also what a trigger times. */
#pragma once

#include "decoder/timeline/filter.h"
#include "decoder/timeline/spans.h"

struct tw_call {
	const struct tw_track *track;
	// The first span, with its end, bounds, instructions and cut-end flag those of the whole.
	struct tw_span span;
	bool nested; // it lies in another of these calls
};

static inline tw_time tw_call_time(const struct tw_call *call)
{
	return call->span.end - call->span.start;
}

// The filter for this call alone. `inlined` must be as in the filter that found it.
static inline struct tw_filter tw_call_filter_of(const struct tw_call *call, bool inlined)
{
	return (struct tw_filter){ .snapshot = call->track->snapshot + 1,
				   .call = TW_CALL_ID,
				   .call_id = call->span.id,
				   .inlined = inlined };
}

// The same, but quicker in a long trace, since only the part around the call is decoded.
struct tw_filter tw_call_window(const struct tw_timeline *timeline, const struct tw_call *call,
				bool inlined);

// Whether `span` is a tail call that carries on the call so far. If so, adds it to `call`.
bool tw_call_extend(struct tw_span *call, const struct tw_span *span);

// Returns the selected calls of all tracks as they end, and with a function in the filter, also its
// calls inside those. Otherwise like tw_span_cursor.
struct tw_call_cursor {
	bool failed;

	struct tw_span_cursor spans;
	const struct tw_span *pending; // read, but not placed yet
	struct tw_matcher matcher;
	TW_VEC(struct tw_call) open;
	struct tw_error *err;
};

struct tw_call_cursor tw_calls_open(struct tw_timeline *timeline, const struct tw_filter *filter,
				    struct tw_error *err);
const struct tw_call *tw_calls_next(struct tw_call_cursor *cursor);
void tw_calls_close(struct tw_call_cursor *cursor);

// Whether a call belongs in a list of the slowest. A cut one does not, since its length is unknown,
// unless a trigger caught it.
static inline bool tw_call_is_ranked(const struct tw_call *call)
{
	return !(call->span.flags & TW_SPAN_CUT) || call->span.flags & TW_SPAN_TRIGGER;
}

// For qsort: the slowest first, and of equals the one entered first.
int tw_call_compare(const void *a, const void *b);

// Finds the slowest of the selected calls; `out->track` is null if there is none. A call that is
// not ranked is taken only for want of one that is, unless `outermost`: then all the calls that lie
// in no other compete, by the time that was seen of them.
bool tw_slowest_call(struct tw_timeline *timeline, const struct tw_filter *filter, bool outermost,
		     struct tw_call *out, struct tw_error *err);
