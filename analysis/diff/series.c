/* series.c: the mean of noisy measurements, and how far it can be trusted. */
#include "analysis/diff/series.h"

#include "base/vec.h"

#include <math.h>

#define LEAST_BATCHES 5
// Above the upper quartile, in distances between the quartiles.
#define FAR_OUT 5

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
static double student(double degrees)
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
	if (series->batches < LEAST_BATCHES)
		return mean;
	for (uint32_t i = 0; i < series->batches; i++)
		squares += pow((series->sums[i] - sum / batches) / size, 2);
	// An outlier among the last calls moves the mean, so it has to widen the interval too.
	double moved = fabs(mean.value - sum / batches / size);
	mean.margin = student(batches - 1) * sqrt(squares / (batches - 1) / batches) + moved;
	return mean;
}

static int rising(const void *a, const void *b)
{
	return TW_COMPARE(*(const double *)a, *(const double *)b);
}

struct tw_estimate tw_series_calm_mean(const struct tw_series *series)
{
	struct tw_series calm = *series;
	uint32_t count = calm.batches;
	if (count < 8)
		return tw_series_mean(series);
	qsort(calm.sums, count, sizeof(double), rising);
	double lower = calm.sums[count / 4], upper = calm.sums[count - 1 - count / 4];
	double fence = upper + FAR_OUT * (upper - lower);
	while (calm.batches > count - count / 8 && calm.sums[calm.batches - 1] > fence)
		calm.batches--;
	// If more than those are far out, they are the program's own doing.
	if (calm.sums[calm.batches - 1] > fence)
		return tw_series_mean(series);
	calm.count -= (uint64_t)(count - calm.batches) << calm.log_batch_size;
	if (calm.rest > fence) {
		calm.count = (uint64_t)calm.batches << calm.log_batch_size;
		calm.rest = 0;
	}
	return tw_series_mean(&calm);
}

struct tw_change tw_change_between(struct tw_estimate old, struct tw_estimate new,
				   double least_margin)
{
	double ratio = old.value == new.value ? 1 : new.value / old.value;
	double margin = hypot(old.margin == 0 ? 0 : old.margin / old.value,
			      new.margin == 0 ? 0 : new.margin / new.value);
	margin = hypot(margin, least_margin);
	// Either mean may be nearly nothing, once its margin is as large as itself.
	double factor = margin >= 1 ? INFINITY : 1 / (1 - margin);
	return (struct tw_change){ ratio - 1, ratio / factor - 1, ratio * factor - 1 };
}
