/* activity.h: what each function did between two readings of a live summary. */
#pragma once

#include "analysis/latency/distribution.h"
#include "decoder/functions.h"
#include "decoder/live/reducer.h"

// The summary so far. A zeroed one is the start of the recording.
struct tw_live_reading {
	struct tw_summary summary;
	tw_live_functions functions;
	double seconds; // of real time, since recording began
};

// `out` must start zeroed, and stays so after a failure.
bool tw_live_reading_take(struct tw_reducer *reducer, double seconds, struct tw_live_reading *out,
			  struct tw_error *err);
// Leaves it zeroed.
void tw_live_reading_free(struct tw_live_reading *reading);

#define TW_NO_TIME (-1)

struct tw_activity_row {
	uint32_t function;
	struct tw_live_function live;
	uint64_t calls;
	tw_time self;
	// Of the calls that ended; for a dropped function, of all that it had. Or TW_NO_TIME.
	tw_time p50, p99, max;
	bool partial; // `calls` and `self` are lower bounds
	bool idle;    // nothing of it was seen
};

// Set the first two fields, and zero the rest.
struct tw_activity {
	const struct tw_live_reading *from, *until;
	double seconds;
	uint64_t calls;
	tw_time busy;   // the self time of all rows, which is the time on the CPU if that is known
	size_t dropped; // functions
	bool has_gaps;
	TW_VEC(struct tw_activity_row) rows; // every function that has been seen so far
};

// `activity` must be freed even after a failure.
bool tw_activity_measure(struct tw_activity *activity, struct tw_error *err);
void tw_activity_free(struct tw_activity *activity);

enum tw_activity_order {
	TW_BY_SELF,
	TW_BY_CALLS,
	TW_BY_P50,
	TW_BY_P99,
	TW_BY_MAX,
	TW_BY_NAME,
	TW_ACTIVITY_ORDERS,
};

// Sorts the rows, with the idle ones last. If there is a filter, it keeps only the names that hold
// that text or glob, in either case.
bool tw_activity_arrange(struct tw_activity *activity, enum tw_activity_order order,
			 const char *filter, struct tw_error *err);

// The durations of a row's calls. `out` must start zeroed.
bool tw_activity_distribution(const struct tw_activity *activity, const struct tw_activity_row *row,
			      struct tw_distribution *out, struct tw_error *err);
// The edges into a function, one for each caller, with the longest total first.
bool tw_activity_callers(const struct tw_activity *activity, uint32_t function, tw_edges *out,
			 struct tw_error *err);
// The duration above which a call of a row counts as slow: its p99, or for lack of calls its p90 or
// its median. TW_NO_TIME if none has ended yet.
bool tw_activity_slow_threshold(const struct tw_activity *activity,
				const struct tw_activity_row *row, tw_time *out,
				struct tw_error *err);
