/* groups.h: sums spans by function, image, source file or thread.
 *
 * A group's total is the time in which any of its functions was on the stack. */
#pragma once

#include "analysis/profile/profile.h"

enum tw_grouping { TW_BY_FUNCTION, TW_BY_IMAGE, TW_BY_FILE, TW_BY_THREAD };

struct tw_group {
	const char *name;               // lasts as long as the timeline
	uint32_t function;              // its first
	const struct tw_thread *thread; // its first
	struct tw_cost cost;
};

typedef TW_VEC(struct tw_group) tw_groups;

// Time in no function, such as [kernel], keeps its own group unless it is summed by thread.
bool tw_groups_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		     enum tw_grouping grouping, tw_groups *out, struct tw_error *err);
