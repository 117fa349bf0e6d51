/* series.h: the mean of noisy measurements and its confidence interval, by batch means.
 *
 * Neighbouring calls share their noise, such as a change of CPU frequency, so single calls are not
 * independent samples. The means of a few long batches of them nearly are. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TW_BATCHES 32
#define TW_CONFIDENCE 99 // percent
#define TW_MIN_SAMPLES 5 // for an interval

// The two-sided 99% point of Student's t: a fit that is within 1% from 4 degrees of freedom on.
double tw_student_t(double degrees);

// A zeroed series is empty.
struct tw_series {
	uint64_t count;
	double rest; // the sum since the last whole batch
	uint32_t batches, log_batch_size;
	double sums[TW_BATCHES];
	double pooled_margin; // of the sum of all that tw_series_pool has added
	bool is_pooled;
};

void tw_series_end_batch(struct tw_series *series);

static inline void tw_series_add(struct tw_series *series, double value)
{
	series->rest += value;
	if (!(++series->count & ((1ULL << series->log_batch_size) - 1)))
		tw_series_end_batch(series);
}

// Adds values of which only the sum is left, to a series that has no others. `margin` is that of
// their mean, as a fraction of it.
static inline void tw_series_pool(struct tw_series *series, uint64_t count, double sum,
				  double margin)
{
	series->is_pooled = true;
	series->count += count;
	series->rest += sum;
	series->pooled_margin += count ? sum * margin : 0;
}

struct tw_estimate {
	double value;  // NaN: there is none
	double margin; // of the confidence interval, on either side; NaN: too few measurements
};

struct tw_estimate tw_series_mean(const struct tw_series *series);
// Leaves out up to an eighth of the batches, if they are outliers above the others. So few could
// never prove a change, but a single preemption would widen the interval enough to hide any.
struct tw_estimate tw_series_trimmed_mean(const struct tw_series *series);

// As fractions: 0.2 is a fifth more. The bounds are NaN if either margin is.
struct tw_change {
	double value, low, high;
};

// `min_margin` stands for the variation between whole runs, which cannot be measured within one.
struct tw_change tw_change_between(struct tw_estimate old, struct tw_estimate new,
				   double min_margin);
