/* event_sums.h: adds up time off the CPU and samples over groups of spans, such as functions.
 *
 * Time off the CPU includes callees, and counts once under recursion. A sample counts only for the
 * innermost function, and not for the [kernel] span that it may lie in. */
#pragma once

#include "analysis/profile/sample_owners.h"
#include "decoder/timeline/spans.h"

struct tw_off_cpu_span {
	tw_time start, end, off_cpu;
};

struct tw_event_sum {
	struct tw_event_counts counts;
	// The spans of one track that make up its part of `off_cpu`, by time.
	const struct tw_track *track;
	TW_VEC(struct tw_off_cpu_span) outermost;
};

// A zeroed one is empty.
struct tw_event_sums {
	TW_VEC(struct tw_event_sum) groups; // may end before the last one
	bool off_cpu_unknown;               // in some track
	const struct tw_track *track;
	struct tw_event_finder finder;
	struct tw_sample_owners owners;
	bool failed; // memory ran out
};

// Call it when a cursor has moved to a track, and tw_event_sums_end after its last track.
void tw_event_sums_next_track(struct tw_event_sums *sums, const struct tw_timeline *timeline,
			      const struct tw_track *track, bool parents_first);
void tw_event_sums_end(struct tw_event_sums *sums);
void tw_event_sums_free(struct tw_event_sums *sums);

void tw_event_sums_credit(struct tw_event_sums *sums, const struct tw_span *span,
			  const struct tw_event_counts *counts, uint32_t group);

static inline void tw_event_sums_add(struct tw_event_sums *sums, const struct tw_span *span,
				     uint32_t group)
{
	struct tw_event_counts counts;
	if (tw_find_events(&sums->finder, span->start, span->end, &counts))
		tw_event_sums_credit(sums, span, &counts, group);
}

static inline struct tw_event_counts tw_event_sums_of(const struct tw_event_sums *sums,
						      uint32_t group)
{
	return group < sums->groups.len ? sums->groups.items[group].counts
					: (struct tw_event_counts){ 0 };
}
