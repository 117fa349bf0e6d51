/* catch.h: `top`'s wait for a function's next slow call, of which it then takes a snapshot. */
#pragma once

#include "analysis/live/activity.h"

// A zeroed one waits for nothing.
struct tw_catch {
	enum { TW_CATCH_NONE, TW_CATCH_WAITING, TW_CATCH_TAKING, TW_CATCH_WRITTEN } state;
	uint32_t function;
	tw_time threshold;
	uint64_t slow_calls; // that it had when the wait began
	uint64_t snapshot;   // counted from 1; 0 if it was not written
};

// The duration above which a call of `row` is to be caught: `typed`, or if that is null, that of
// its slower calls so far.
bool tw_catch_threshold(const struct tw_activity *activity, const struct tw_activity_row *row,
			const char *typed, tw_time *out, struct tw_error *err);
struct tw_catch tw_catch_begin(struct tw_reducer *reducer, uint32_t function, tw_time threshold);

// These two are for the collector's thread. `snapshots` is how many have been written.
// Whether a slow call has come, so that a snapshot is to be taken now.
bool tw_catch_fires(struct tw_catch *catching, struct tw_reducer *reducer, uint64_t snapshots);
// Call it on the next turn. Returns whether that has ended the wait.
bool tw_catch_finish(struct tw_catch *catching, uint64_t snapshots);

// What came of a wait for the function `name`. The caller frees it; null when memory runs out.
char *tw_catch_describe(const struct tw_catch *caught, const char *name, const char *path);
