/* diff.h: prints what changed between two recordings, and whether that is a regression. */
#pragma once

#include "analysis/diff/gate.h"
#include "output/commands/query.h"

struct tw_diff_options {
	enum tw_metric metric;
	enum tw_stat stat;
	bool gated;
	double max_regression; // a fraction
};

struct tw_diff_result {
	enum tw_gate gate;
	bool whole_run; // as in tw_comparison
};

// `queries` is indexed by enum tw_diff_side. The two differ only in what depends on the recording.
bool tw_show_diff(const struct tw_query queries[2], const struct tw_diff_options *options,
		  struct tw_diff_result *out, struct tw_error *err);
