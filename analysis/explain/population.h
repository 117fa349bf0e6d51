/* population.h: finds the slowest call of a function and its typical calls, in one reading. */
#pragma once

#include "analysis/explain/excerpts.h"
#include "base/map.h"
#include "decoder/timeline/calls.h"

// A zeroed one is empty.
struct tw_population {
	struct tw_call slow;
	struct tw_call median; // of the other whole calls; no track if there is none
	uint64_t compared;     // the number of those
	// The ids of the typical calls: the fifth of the others that lie nearest to their median,
	// less those with a gap, if that leaves any.
	struct tw_map typical;
	tw_excerpt_list slow_excerpts, typical_excerpts; // finished

	struct tw_call_sampler *sampler; // owns the excerpts
};

// `filter` selects a function. Unless `out->slow` is set already, it becomes the slowest call, and
// keeps a null track if there is none. If any calls lie in snapshots that were saved as typical,
// only those are compared with it.
bool tw_population_read(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_population *out, struct tw_error *err);
void tw_population_free(struct tw_population *population);
