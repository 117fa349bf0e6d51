/* profile.h: sums spans by function.
 *
 * Invariant: self times add up to the profile's time, and no total exceeds it. */
#pragma once

#include "decoder/timeline/timeline.h"

// A zeroed profile is empty.
struct tw_profile {
	tw_costs functions;
};

// For a walk of one's own, in either order.
bool tw_profile_add(struct tw_profile *profile, const struct tw_span *spans, size_t len,
		    struct tw_error *err);
bool tw_profile_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		      struct tw_profile *out, struct tw_error *err);
// The sum over all functions, in which `total` equals `self`.
struct tw_cost tw_profile_sum(const struct tw_profile *profile);
void tw_profile_free(struct tw_profile *profile);

// An order for functions that does not depend on their numbers: by name, image and address.
int tw_function_compare(struct tw_functions *functions, uint32_t a, uint32_t b);
