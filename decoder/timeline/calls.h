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
	// Its length by the trigger's own timing, where the trace cannot tell it; otherwise 0.
	tw_time recorded;
	tw_time off_cpu; // the time that the filter's `on_cpu` leaves out of both lengths
};

// The part of it that lies in the trace, gaps included.
static inline tw_time tw_call_traced_time(const struct tw_call *call)
{
	return call->span.end - call->span.start - call->off_cpu;
}

// Its length, or a lower bound unless it is timed.
static inline tw_time tw_call_time(const struct tw_call *call)
{
	return call->recorded ? TW_MAX(call->recorded - call->off_cpu, 0)
			      : tw_call_traced_time(call);
}

static inline bool tw_call_is_timed(const struct tw_call *call)
{
	return call->recorded || !(call->span.flags & TW_SPAN_CUT);
}

// Whether it may be two calls, of which the first returned and the second began in a gap.
static inline bool tw_call_is_uncertain(const struct tw_call *call)
{
	return !call->recorded && call->span.flags & TW_SPAN_HAS_GAP &&
	       call->span.flags & TW_SPAN_UNCERTAIN;
}

// The time by which it is ranked. An uncertain call that is mostly overflow is more often two short
// calls than one long one, so it competes only with the time that was traced.
static inline tw_time tw_call_rank(const struct tw_call *call)
{
	tw_time time = tw_call_time(call), gaps = call->span.gap_time;
	bool doubtful = tw_call_is_uncertain(call) && call->span.flags & TW_SPAN_HAS_OVERFLOW &&
			gaps > time / 2;
	return doubtful ? TW_MAX(time - gaps, 0) : time;
}

// Whether it began before its track did. A cursor must have finished that track.
bool tw_call_has_wrapped(const struct tw_timeline *timeline, const struct tw_call *call);
// Checks a trigger call, once all its tail calls are added, against its snapshot's record. This
// sets `recorded`, or clears `uncertain` if the record confirms the length.
void tw_call_apply_record(const struct tw_timeline *timeline, struct tw_call *call);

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
	// If set, it is shown each span, after the calls that ended before that have been returned.
	void (*observe)(void *observer, const struct tw_span *span);
	void *observer;

	const struct tw_timeline *timeline;
	bool trims; // the filter has a time range
	struct tw_span_cursor spans;
	const struct tw_span *pending; // read, but not placed yet
	struct tw_matcher matcher;
	bool on_cpu;
	TW_VEC(struct tw_call) open;
	struct tw_error *err;
};

struct tw_call_cursor tw_calls_open(struct tw_timeline *timeline, const struct tw_filter *filter,
				    struct tw_error *err);
const struct tw_call *tw_calls_next(struct tw_call_cursor *cursor);
void tw_calls_close(struct tw_call_cursor *cursor);

// For qsort: the slowest first, and of equals one that is timed, then the one entered first.
int tw_call_compare(const void *a, const void *b);

// Finds the slowest of the selected calls; `out->track` is null if there is none. A call that is
// not timed wins only if the part that was seen is longer than every other call.
bool tw_slowest_call(struct tw_timeline *timeline, const struct tw_filter *filter,
		     struct tw_call *out, struct tw_error *err);
// Finds a track's trigger call; `out->track` is null if there is none.
bool tw_trigger_call_of(struct tw_timeline *timeline, const struct tw_track *track,
			struct tw_call *out, struct tw_error *err);
