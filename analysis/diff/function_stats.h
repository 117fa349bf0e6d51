/* function_stats.h: what is compared of a function. */
#pragma once

#include "analysis/diff/series.h"
#include "base/units.h"
#include "image/types.h"

enum tw_metric { TW_METRIC_TIME, TW_METRIC_INSTRUCTIONS };

// One function in one recording.
struct tw_function_stats {
	uint64_t calls;
	tw_time self;
	bool partial;              // `calls` and `self` are lower bounds
	bool bound;                // so is the metric of a call
	uint64_t timed, counted;   // the calls whose length is known; and whose instructions are
	double time, instructions; // means of the whole calls, with callees; NaN if there is none
	double with_outliers;      // `time`, had no outliers been left out
	double longest;            // the largest metric of a whole call
	struct tw_series whole;    // the metric of each whole call
	struct tw_series own;      // the metric of each span, without callees
	struct tw_image *image;
	bool pseudo; // it is a pseudo-function, such as [off-cpu]
};
