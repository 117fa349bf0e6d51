/* report.h: prints the flat profile. */
#pragma once

#include "analysis/profile/groups.h"
#include "output/commands/query.h"

bool tw_show_report(const struct tw_query *query, const struct tw_group_options *options,
		    struct tw_error *err);
