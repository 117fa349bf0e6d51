#include "analysis/diff/series.h"

#include "base/vec.h"

#include <math.h>

#define MIN_BATCHES 5
// Tukey's fence: an outlier is this many interquartile ranges above the upper quartile.
#define OUTLIER_IQRS 5

void tw_series_end_batch(struct tw_series *series)
{
	series->sums[series->batches++] = series->rest;
	series->rest = 0;
	if (series->batches < TW_BATCHES)
		return;
	series->batches /= 2;
	series->log_batch_size++;
	for (uint32_t i = 0; i < series->batches; i++)
		series->sums[i] = series->sums[2 * i] + series->sums[2 * i + 1];
}

// The two-sided 99% point of Student's t: a fit that is within 1% from 4 degrees of freedom on.
static double student_t(double degrees)
{
	return 2.576 + 4.916 / (degrees - 1.58);
}

struct tw_estimate tw_series_mean(const struct tw_series *series)
{
	double batches = series->batches, size = ldexp(1, (int)series->log_batch_size);
	double sum = 0, squares = 0;
	for (uint32_t i = 0; i < series->batches; i++)
		sum += series->sums[i];
	struct tw_estimate mean = { (sum + series->rest) / (double)series->count, NAN };
	if (series->batches < MIN_BATCHES)
		return mean;
	for (uint32_t i = 0; i < series->batches; i++)
		squares += pow((series->sums[i] - sum / batches) / size, 2);
	// An outlier among the last calls moves the mean, so it has to widen the interval too.
	double moved = fabs(mean.value - sum / batches / size);
	mean.margin = student_t(batches - 1) * sqrt(squares / (batches - 1) / batches) + moved;
	return mean;
}

static int ascending(const void *a, const void *b)
{
	return TW_COMPARE(*(const double *)a, *(const double *)b);
}

struct tw_estimate tw_series_trimmed_mean(const struct tw_series *series)
{
	struct tw_series trimmed = *series;
	uint32_t count = trimmed.batches;
	if (count < 8)
		return tw_series_mean(series);
	qsort(trimmed.sums, count, sizeof(double), ascending);
	double lower = trimmed.sums[count / 4], upper = trimmed.sums[count - 1 - count / 4];
	double fence = upper + OUTLIER_IQRS * (upper - lower);
	while (trimmed.batches > count - count / 8 && trimmed.sums[trimmed.batches - 1] > fence)
		trimmed.batches--;
	// More outliers than that are no disturbance, but the program's own behaviour.
	if (trimmed.sums[trimmed.batches - 1] > fence)
		return tw_series_mean(series);
	trimmed.count -= (uint64_t)(count - trimmed.batches) << trimmed.log_batch_size;
	if (trimmed.rest > fence) {
		trimmed.count = (uint64_t)trimmed.batches << trimmed.log_batch_size;
		trimmed.rest = 0;
	}
	return tw_series_mean(&trimmed);
}

struct tw_change tw_change_between(struct tw_estimate old, struct tw_estimate new,
				   double min_margin)
{
	double ratio = old.value == new.value ? 1 : new.value / old.value;
	double margin = hypot(old.margin == 0 ? 0 : old.margin / old.value,
			      new.margin == 0 ? 0 : new.margin / new.value);
	margin = hypot(margin, min_margin);
	// A relative margin of 1 or more allows a mean of zero, and so any ratio.
	double factor = margin >= 1 ? INFINITY : 1 / (1 - margin);
	return (struct tw_change){ ratio - 1, ratio / factor - 1, ratio * factor - 1 };
}
