/* pruning.h: the spans of a timeline in order of entry, less those too deep or too short to show.
 *
 * Invariant: a span is given only if its parent was. */
#pragma once

#include "decoder/timeline/timeline.h"

struct tw_pruning {
	uint32_t max_depth;   // below the outermost spans that the filter selects; UINT32_MAX: any
	tw_time min_duration; // does not apply to gaps, which show that the trace is incomplete
};

static inline bool tw_prunes(struct tw_pruning pruning)
{
	return pruning.max_depth != UINT32_MAX || pruning.min_duration > 0;
}

bool tw_pruned_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
		    struct tw_pruning pruning, const struct tw_span_sink *sink,
		    struct tw_error *err);
