/* calls.h: the calls of a function, each from its entry until it returns to its caller.
 *
 * That is a span together with the tail calls that follow it, which is also what a trigger times.
 */
#pragma once

#include "decoder/timeline/timeline.h"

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

// The choice of this call alone. `inlined` must be as in the walk that found it.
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

typedef bool tw_invocation_fn(void *context, const struct tw_call *call, struct tw_error *err);

// Gives the chosen calls as they return, and those of the choice's function inside them.
bool tw_invocations_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
			 tw_invocation_fn *take, void *context, struct tw_error *err);

// Whether `span` carries on the call that `call` holds so far. If so, adds it to that.
bool tw_span_continues(struct tw_span *call, const struct tw_span *span);
