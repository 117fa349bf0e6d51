#include "analysis/diff/series.h"

#include "base/vec.h"

#include <math.h>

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

double tw_student_t(double degrees)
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
	if (series->is_pooled)
		mean.margin = series->pooled_margin / (double)series->count;
	if (series->batches < TW_MIN_SAMPLES)
		return mean;
	for (uint32_t i = 0; i < series->batches; i++)
		squares += pow((series->sums[i] - sum / batches) / size, 2);
	// An outlier among the last calls moves the mean, so it has to widen the interval too.
	double moved = fabs(mean.value - sum / batches / size);
	mean.margin = tw_student_t(batches - 1) * sqrt(squares / (batches - 1) / batches) + moved;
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

// The interval is Fieller's, so it excludes zero just if the difference exceeds the joint margin.
struct tw_change tw_change_between(struct tw_estimate old, struct tw_estimate new,
				   double min_margin)
{
	double change = old.value == new.value ? 0 : new.value / old.value - 1;
	double old_square = pow(old.margin, 2) + pow(min_margin * old.value, 2) / 2;
	double new_square = pow(new.margin, 2) + pow(min_margin * new.value, 2) / 2;
	if (isnan(old_square + new_square))
		return (struct tw_change){ change, NAN, NAN };
	if (old_square + new_square == 0)
		return (struct tw_change){ change, change, change };
	// Each of these is positive unless that side's true value may be zero.
	double old_clear = pow(old.value, 2) - old_square,
	       new_clear = pow(new.value, 2) - new_square;
	double product = old.value * new.value;
	double root = product + sqrt(fmax(pow(product, 2) - old_clear * new_clear, 0));
	return (struct tw_change){ change, new_clear > 0 ? new_clear / root - 1 : -1,
				   old_clear > 0 ? root / old_clear - 1 : INFINITY };
}
