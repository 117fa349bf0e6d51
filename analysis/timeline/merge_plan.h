/* merge_plan.h: decides which spans stay apart when a timeline has more than a viewer can hold.
 *
 * Time is divided into bands by its distance from a snapshot's trigger, and each band gets a grain:
 * a power of two. A shorter span is merged with the short siblings that start in the same period
 * of that length, and with its callees. The nearest bands have no grain, as far as there is room.
 */
#pragma once

#include "analysis/timeline/pruning.h"

// The trigger call, other threads during it, and then one for each doubling of the distance.
#define TW_MERGE_BANDS 66

// Where a snapshot keeps its finest detail. The track is null if it has no such place.
struct tw_merge_focus {
	const struct tw_track *track;
	tw_time start, end;
	uint32_t depth;
};

// A zeroed one merges nothing. Free `focuses`.
struct tw_merge_plan {
	bool merges;
	uint64_t spans;                        // before merging
	TW_VEC(struct tw_merge_focus) focuses; // by snapshot; may end before the last one
	uint8_t grains[TW_MERGE_BANDS];        // by band, as from tw_bit_length
};

// Plans for fewer than `limit` spans, but merges nothing unless there are more than that.
bool tw_merge_plan_make(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_pruning pruning, uint64_t limit, struct tw_merge_plan *out,
			struct tw_error *err);
// No span that lasts this long is merged.
tw_time tw_merge_plan_coarsest(const struct tw_merge_plan *plan);

static inline unsigned tw_bit_length(uint64_t value)
{
	return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

struct tw_merge_place {
	unsigned band;
	unsigned size; // it stays apart under any grain up to this
};

struct tw_merge_place tw_merge_place_of(const struct tw_merge_plan *plan,
					const struct tw_track *track, const struct tw_span *span);
