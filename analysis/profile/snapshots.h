/* snapshots.h: how much history each snapshot holds, and how long its trigger call took. */
#pragma once

#include "decoder/timeline/losses.h"

// The losses that bear on the list.
#define TW_LOSSES_OF_SNAPSHOTS (TW_LOSS_OMITTED | TW_LOSS_GAP)

// All but the first are largest first.
enum tw_snapshot_order {
	TW_SNAPSHOTS_BY_NUMBER,
	TW_SNAPSHOTS_BY_DURATION,
	TW_SNAPSHOTS_BY_HISTORY
};

struct tw_snapshot_summary {
	size_t index;        // in the recording's snapshots
	uint32_t function;   // that fired; UINT32_MAX: none, or unknown
	tw_time duration;    // of its trigger call; 0: unknown
	bool decoded;        // one of its tracks passes the filter; otherwise the rest is 0
	tw_time first, last; // the times of its events
	tw_time history;     // from `first` to `last`
};

typedef TW_VEC(struct tw_snapshot_summary) tw_snapshot_list;

// Uses only the filter's snapshot and thread. `out` must start empty.
bool tw_snapshots_list(struct tw_timeline *timeline, const struct tw_filter *filter,
		       enum tw_snapshot_order order, tw_time min_duration, tw_snapshot_list *out,
		       struct tw_error *err);
