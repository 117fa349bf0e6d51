/* pruning.h: a cursor over spans in order of entry, less those too deep or too short to show.
 *
 * Invariant: a span is returned only if its parent was. */
#pragma once

#include "analysis/profile/ancestry.h"
#include "decoder/timeline/spans.h"

struct tw_pruning {
	uint32_t max_depth;   // below the outermost spans that the filter selects; UINT32_MAX: any
	tw_time min_duration; // does not apply to gaps, which show that the trace is incomplete
};

static inline bool tw_prunes(struct tw_pruning pruning)
{
	return pruning.max_depth != UINT32_MAX || pruning.min_duration > 0;
}

// Use `spans` as spans.h says, but read each track to its end with tw_pruned_next.
struct tw_pruned_cursor {
	struct tw_span_cursor spans;
	struct tw_pruning pruning;
	tw_ancestry open; // a span's `data` is whether it was returned
	struct tw_error *err;
};

struct tw_pruned_cursor tw_pruned_open(struct tw_timeline *timeline, const struct tw_filter *filter,
				       struct tw_pruning pruning, struct tw_error *err);
void tw_pruned_close(struct tw_pruned_cursor *cursor);
const struct tw_span *tw_pruned_next_slow(struct tw_pruned_cursor *cursor);

// Null at the track's end.
static inline const struct tw_span *tw_pruned_next(struct tw_pruned_cursor *cursor)
{
	return tw_prunes(cursor->pruning) ? tw_pruned_next_slow(cursor)
					  : tw_spans_next(&cursor->spans);
}
