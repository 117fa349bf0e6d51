/* divergence.h: compares the branches of a slow call with those of a typical one. */
#pragma once

#include "analysis/profile/symbolizer.h"
#include "decoder/timeline/calls.h"

// A branch instruction that either call ran.
struct tw_trail_site {
	struct tw_addr_location place;
	uint64_t loops, typical_loops; // how often it jumped back
	tw_time wait, typical_wait;    // the time from the branch before it, in all
};

// A zeroed one is empty.
struct tw_trails {
	TW_VEC(struct tw_trail_site) sites;
	bool parted;
	struct tw_addr_location parting; // the first branch that went another way
	bool same;                       // every branch was compared, and none did
	TW_VEC(struct tw_addr_location)
		turns; // the first such branch of each function, taken alone
};

// Leaves `out` empty under a source that has no branches. `typical` may have no track.
bool tw_trails_compare(struct tw_timeline *timeline, const struct tw_call *slow,
		       const struct tw_call *typical, bool inlined, struct tw_trails *out,
		       struct tw_error *err);
void tw_trails_free(struct tw_trails *trails);

// Of a function's branches, the one with the most extra turns, or the most extra time; or null.
const struct tw_trail_site *tw_trails_loop(const struct tw_trails *trails, const char *function);
const struct tw_trail_site *tw_trails_stall(const struct tw_trails *trails, const char *function);
// Where its own branches first went another way; or null.
const struct tw_addr_location *tw_trails_turn(const struct tw_trails *trails, const char *function);
