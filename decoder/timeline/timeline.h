/* timeline.h: a recording of any source as nested spans, and the choice of which to see.
 *
 * Invariant: every span ends exactly once, inside its parent. Where trace was lost, open spans end
 * at the gap and are marked cut; no guess passes as measured. */
#pragma once

#include "decoder/cost.h"
#include "decoder/functions.h"
#include "decoder/pt/flow.h"
#include "decoder/span.h"

enum tw_call_filter { TW_CALL_ANY, TW_CALL_ID, TW_CALL_TRIGGER, TW_CALL_SLOWEST };

// A zeroed choice is everything. `function` and `call` choose those calls with their callees, at
// their usual depths. Spans that cross `from` or `until` are trimmed there and marked cut.
struct tw_filter {
	uint32_t snapshot;        // from 1
	const char *thread;       // a tid, or a glob of names
	tw_time from, until;      // from each snapshot's start; an `until` of 0 is its end
	const char *function;     // FUNC as typed
	enum tw_call_filter call; // the slowest is of `function`, or else of the trigger calls
	uint64_t call_id;
	bool inlined; // inlined functions are frames too
};

enum tw_order {
	TW_BY_ENTRY,  // parents before children, as `calls` prints them
	TW_ANY_ORDER, // for sums: faster, and without depths or the trigger flag
};

// Any callback may be null. One that returns false ends the walk with its error.
struct tw_span_sink {
	void *context;
	bool (*begin)(void *context, const struct tw_track *track, struct tw_error *err);
	bool (*spans)(void *context, const struct tw_span *spans, size_t len, struct tw_error *err);
	bool (*end)(void *context, const struct tw_track *track, const struct tw_totals *totals,
		    struct tw_error *err);
	// A walk in any order adds to these, if they are given, in place of calling `spans`. One
	// that chooses calls or a function does not.
	tw_costs *sums;
};

struct tw_timeline;

bool tw_timeline_open(const struct tw_recording *recording, const struct tw_decode_options *options,
		      struct tw_timeline **out, struct tw_error *err);
void tw_timeline_close(struct tw_timeline **timeline);

const struct tw_recording *tw_timeline_recording(const struct tw_timeline *timeline);
struct tw_functions *tw_timeline_functions(struct tw_timeline *timeline);
const struct tw_track *tw_timeline_tracks(const struct tw_timeline *timeline, size_t *count);
uint64_t tw_timeline_origin(const struct tw_timeline *timeline); // the perf time of tw_time 0
enum tw_unit tw_timeline_unit(const struct tw_timeline *timeline);
// The start of the earliest track of a snapshot, counted from 0.
tw_time tw_timeline_snapshot_start(const struct tw_timeline *timeline, uint32_t snapshot);
// For work on branches. Fails, naming the sources that have them, if this one has none.
bool tw_timeline_flow(struct tw_timeline *timeline, struct tw_flow **out, struct tw_error *err);

// Checks a choice and settles it: an unknown function is refused with near matches, naming an
// inlined one sets `inlined`, and the slowest call becomes its id. Do this once, before any walk.
bool tw_timeline_resolve(struct tw_timeline *timeline, struct tw_filter *filter,
			 struct tw_error *err);

typedef TW_VEC(struct tw_time_range) tw_time_ranges;
// The parts of tracks that a choice can touch.
bool tw_timeline_ranges(struct tw_timeline *timeline, const struct tw_filter *filter,
			tw_time_ranges *out, struct tw_error *err);

// Spans stream, in memory that grows with the depth of the stack and not with their number.
bool tw_timeline_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
		      enum tw_order order, const struct tw_span_sink *sink, struct tw_error *err);

// Like a walk without `spans`, which is much faster. It heeds only `snapshot` and `thread`.
bool tw_timeline_count(struct tw_timeline *timeline, const struct tw_filter *filter,
		       const struct tw_span_sink *sink, struct tw_error *err);

// The sum over the tracks walked or counted so far, each once: for --strict and for summaries.
const struct tw_totals *tw_timeline_seen(const struct tw_timeline *timeline);
// The same for one track; null until then.
const struct tw_totals *tw_timeline_track_seen(const struct tw_timeline *timeline, uint32_t track);
// Adds a track that the caller has walked through the flow itself.
void tw_timeline_saw(struct tw_timeline *timeline, const struct tw_track *track,
		     const struct tw_totals *totals);

// During a `spans` callback, the speed of the core about then; 0 if it is unknown.
double tw_timeline_cycles_per_ns(const struct tw_timeline *timeline);
