#include "analysis/latency/budget.h"

enum tw_budget_verdict tw_budget_judge(const struct tw_latency *latency, struct tw_budget budget,
				       tw_time *out_value)
{
	if (!tw_distribution_stat(&latency->distribution, budget.stat, out_value))
		return TW_BUDGET_TOO_FEW;
	bool is_max = budget.stat == TW_STAT_MAX;
	// The slowest call may be one whose length is only a lower bound.
	if (is_max && latency->slowest.len && !latency->whole_run)
		*out_value = TW_MAX(*out_value, tw_call_rank(latency->slowest.items));
	// Missing calls can raise the maximum, but could move any other figure either way.
	if (*out_value > budget.limit && (is_max || !latency->losses))
		return TW_BUDGET_EXCEEDED;
	return latency->losses || (is_max && (latency->max_is_bound || latency->overwritten))
		       ? TW_BUDGET_PARTIAL
		       : TW_BUDGET_MET;
}
