/* statistic.h: the mean or a percentile of a distribution, with its confidence interval. */
#pragma once

#include "analysis/diff/series.h"
#include "analysis/latency/distribution.h"

// A call that is slower than this is an outlier: far above nearly all others, as after a
// preemption.
tw_time tw_outlier_fence(const struct tw_distribution *distribution);
// The mean of the calls up to `fence`.
struct tw_estimate tw_estimate_mean(const struct tw_distribution *distribution, tw_time fence);
// `one_in` is as in tw_distribution_quantile. If the clock advances in steps of `resolution`, the
// value is interpolated between them. It is NaN if there are too few calls.
struct tw_estimate tw_estimate_quantile(const struct tw_distribution *distribution, uint64_t one_in,
					tw_time resolution);
// How far a change in the machine's speed may have moved `value`. A distribution has no order that
// would show such a drift, but the drift cannot exceed the spread of the calls.
double tw_drift_margin(const struct tw_distribution *distribution, double value,
		       tw_time resolution);
