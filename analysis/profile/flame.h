/* flame.h: the call paths of a flame graph: those with the largest totals. */
#pragma once

#include "analysis/profile/call_tree.h"

struct tw_flame_path {
	struct tw_path path; // its parent is an earlier one of these, or TW_NO_PATH
	tw_time off_cpu;     // the part of its total
};

// A zeroed one is empty. Free `paths`.
struct tw_flame {
	TW_VEC(struct tw_flame_path) paths; // the largest first
	uint64_t omitted;                   // paths, whose time is still in their callers' totals
};

bool tw_flame_build(struct tw_timeline *timeline, const struct tw_filter *filter, size_t limit,
		    struct tw_flame *out, struct tw_error *err);
