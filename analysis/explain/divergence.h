/* divergence.h: finds where the control flow of a slow call diverges from a typical call's. */
#pragma once

#include "analysis/profile/symbolizer.h"
#include "decoder/timeline/calls.h"

// A branch instruction that either call ran.
struct tw_branch_site {
	struct tw_addr_location place;
	uint64_t loops, typical_loops; // how often it jumped backwards
	tw_time time, typical_time;    // the total time from the previous branch to it
};

// A zeroed one is empty.
struct tw_divergence {
	TW_VEC(struct tw_branch_site) sites;
	bool diverged;
	bool same;                     // every branch was compared, and none diverged
	struct tw_addr_location first; // the first branch that diverged
	// The first of each function, when only that function's branches are compared.
	TW_VEC(struct tw_addr_location) by_function;
};

// Leaves `out` empty under a source that has no branches. `typical` may have no track.
bool tw_divergence_find(struct tw_timeline *timeline, const struct tw_call *slow,
			const struct tw_call *typical, const struct tw_filter *filter,
			struct tw_divergence *out, struct tw_error *err);
void tw_divergence_free(struct tw_divergence *divergence);

// The function's branch with the most extra `loops`, or else the most extra time; null if none.
const struct tw_branch_site *tw_divergence_site(const struct tw_divergence *divergence,
						const char *function, bool loops);
// The function's first branch that diverged; null if none.
const struct tw_addr_location *tw_divergence_turn(const struct tw_divergence *divergence,
						  const char *function);
