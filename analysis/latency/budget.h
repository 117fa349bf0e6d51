/* budget.h: checks a figure of a function's latency against a limit. */
#pragma once

#include "analysis/latency/latency.h"

struct tw_budget {
	enum tw_stat stat;
	tw_time limit;
};

// From TW_BUDGET_TOO_FEW on, it cannot be judged.
enum tw_budget_verdict {
	TW_BUDGET_MET,
	TW_BUDGET_EXCEEDED,
	TW_BUDGET_TOO_FEW, // the percentile needs more calls
	TW_BUDGET_PARTIAL, // calls are missing that could exceed it
};

// `out_value` is the figure, unless there are too few calls.
enum tw_budget_verdict tw_budget_judge(const struct tw_latency *latency, struct tw_budget budget,
				       tw_time *out_value);
