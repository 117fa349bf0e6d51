/* profile.h: sums spans by function.
 *
 * Invariant: self times add up to the profile's time, and no total exceeds it. */
#pragma once

#include "decoder/timeline.h"

struct tw_cost {
	uint64_t spans;        // 0: the function is not in the choice
	uint64_t calls;        // the spans whose entry was seen
	uint64_t instructions; // its own
	tw_time self, total;   // `total` counts recursive time once
	uint64_t whole;        // the spans that are not cut
	double whole_time; // their durations, whose sum deep recursion could take past any integer
};

// `total` is the part of its duration that no other span has added yet.
static inline void tw_cost_add(struct tw_cost *cost, const struct tw_span *span, tw_time total)
{
	cost->spans++;
	cost->calls += !(span->flags & TW_SPAN_CUT_START);
	cost->instructions += span->self_instructions;
	cost->self += span->self;
	cost->total += total;
	bool whole = !(span->flags & TW_SPAN_CUT);
	cost->whole += whole;
	cost->whole_time += (double)(whole ? span->end - span->start : 0);
}

// A zeroed profile is empty.
struct tw_profile {
	TW_VEC(struct tw_cost) functions; // by number; may end before the last function
};

// For a walk of one's own, in either order.
bool tw_profile_add(struct tw_profile *profile, const struct tw_span *spans, size_t len,
		    struct tw_error *err);
bool tw_profile_build(struct tw_timeline *timeline, const struct tw_choice *choice,
		      struct tw_profile *out, struct tw_error *err);
// The sum over all functions, in which `total` equals `self`.
struct tw_cost tw_profile_sum(const struct tw_profile *profile);
void tw_profile_free(struct tw_profile *profile);

// An order for functions that does not depend on their numbers: by name, image and address.
int tw_function_compare(struct tw_functions *functions, uint32_t a, uint32_t b);
