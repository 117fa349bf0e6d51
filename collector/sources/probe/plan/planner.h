/* planner.h: gives each selected function of an image its probes, or a reason for having none. */
#pragma once

#include "collector/sources/probe/plan/filter.h"
#include "collector/sources/probe/plan/plan.h"

// Functions are numbered from `first`. `may_move_calls` must be false under a shadow stack. False
// when memory runs out, as throughout plan/ and analysis/; `out` must be freed even then.
bool tw_plan_make(struct tw_probe_filter *filter, const struct tw_module *module, uint32_t first,
		  bool may_move_calls, struct tw_plan *out);
void tw_plan_free(struct tw_plan *plan);
