/* merging.h: a cursor over spans in order of entry, which merges runs of short ones by a plan.
 *
 * Invariant: a merged span runs from the start of its first call to the end of its last, and has no
 * children. It holds either the tail calls of the span before it, or none of them. */
#pragma once

#include "analysis/timeline/merge_plan.h"

// What a merged span stands for. Its function is that of the longest call in it, and it is marked
// has-gap if it holds a gap.
struct tw_merged {
	uint64_t spans; // with the callees; 0: the span is an ordinary one
	tw_time busy;   // its duration, less the time between its calls
	tw_time off_cpu;
};

// Use `pruned.spans` as spans.h says, but read each track to its end with tw_merging_next.
struct tw_merging_cursor {
	struct tw_pruned_cursor pruned;
	const struct tw_merge_plan *plan;
	struct tw_merged merged; // of the span that was returned last

	struct tw_span run;
	tw_ancestry open;
	bool has_next;
	const struct tw_span *next; // read, but not returned yet; null at the track's end
};

struct tw_merging_cursor tw_merging_open(struct tw_timeline *timeline,
					 const struct tw_filter *filter, struct tw_pruning pruning,
					 const struct tw_merge_plan *plan, struct tw_error *err);
// Null at the track's end.
const struct tw_span *tw_merging_next(struct tw_merging_cursor *cursor);
void tw_merging_close(struct tw_merging_cursor *cursor);
