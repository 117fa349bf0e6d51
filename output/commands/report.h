/* report.h: the flat profile: time and calls by function, or by image, source file or thread. */
#pragma once

#include "analysis/profile/groups.h"
#include "output/commands/query.h"

// Numbers are largest first.
enum tw_flat_order {
	TW_FLAT_BY_SELF,
	TW_FLAT_BY_TOTAL,
	TW_FLAT_BY_CALLS,
	TW_FLAT_BY_INSTRUCTIONS,
	TW_FLAT_BY_NAME,
};

struct tw_flat_options {
	enum tw_grouping grouping;
	enum tw_flat_order order;
};

bool tw_show_flat(const struct tw_query *query, const struct tw_flat_options *options,
		  struct tw_error *err);
