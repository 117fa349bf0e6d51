#include "analysis/diff/statistic.h"

#include <math.h>

// An outlier is this many times slower than all but one call in OUTLIER_RARITY.
#define OUTLIER_FACTOR 10
#define OUTLIER_RARITY 2000
// However few calls there are, this many may be outliers, but not more than an eighth of all.
#define FEW_OUTLIERS 4
// On a shared machine, the median of unchanged code moves by up to this much from run to run.
#define MAX_DRIFT 0.04

// The duration of the call with this rank, counted from 1.
static tw_time at_rank(const struct tw_distribution *distribution, double rank)
{
	double seen = 0;
	tw_vec_each(entry, &distribution->values)
		if ((seen += (double)entry->calls) >= rank)
			return entry->value;
	return distribution->max;
}

// The same, but with each call spread evenly over one step of the clock. A call of 203 ns reads as
// 200 or as 210 under steps of 10, and only the shares of the two readings tell its length.
static double at_rank_between_steps(const struct tw_distribution *distribution, double rank,
				    tw_time resolution)
{
	double step = (double)resolution, nearest = (double)at_rank(distribution, rank);
	double low = fmax(nearest - step / 2, 0), high = nearest + step / 2;
	while (high - low > 1 + nearest * 1e-9) {
		double middle = (low + high) / 2, below = 0;
		tw_vec_each(entry, &distribution->values) {
			double share = (middle - (double)entry->value) / step + 0.5;
			if (share <= 0)
				break;
			below += fmin(share, 1) * (double)entry->calls;
		}
		*(below < rank ? &low : &high) = middle;
	}
	return (low + high) / 2;
}

tw_time tw_outlier_fence(const struct tw_distribution *distribution)
{
	uint64_t calls = distribution->calls;
	uint64_t rare = TW_MAX(calls / OUTLIER_RARITY, TW_MIN(FEW_OUTLIERS, calls / 8));
	return tw_time_round(OUTLIER_FACTOR *
			     (double)at_rank(distribution, (double)(calls - rare)));
}

struct tw_estimate tw_estimate_mean(const struct tw_distribution *distribution, tw_time fence)
{
	uint64_t kept = 0;
	double sum = 0, squares = 0;
	tw_vec_each(entry, &distribution->values) {
		if (entry->value > fence)
			break;
		kept += entry->calls;
		sum += (double)entry->value * (double)entry->calls;
		squares += pow((double)entry->value, 2) * (double)entry->calls;
	}
	double calls = (double)kept, mean = sum / calls;
	double variance = fmax(squares - sum * mean, 0) / (calls - 1);
	return (struct tw_estimate){
		kept < distribution->calls ? mean : distribution->mean,
		kept < TW_MIN_SAMPLES ? NAN : tw_student_t(calls - 1) * sqrt(variance / calls),
	};
}

struct tw_estimate tw_estimate_quantile(const struct tw_distribution *distribution, uint64_t one_in,
					tw_time resolution)
{
	tw_time nearest;
	if (!tw_distribution_quantile(distribution, one_in, &nearest))
		return (struct tw_estimate){ NAN, NAN };
	// The number of calls below the true percentile is binomial, whatever the distribution.
	double calls = (double)distribution->calls, above = 1 / (double)one_in;
	double rank = calls - calls / (double)one_in;
	double reach = tw_student_t(INFINITY) * sqrt(rank * above);
	double value = at_rank_between_steps(distribution, rank, resolution);
	if (rank - reach < 0 || rank + reach > calls)
		return (struct tw_estimate){ value, NAN };
	return (struct tw_estimate){
		value,
		fmax(value - at_rank_between_steps(distribution, rank - reach, resolution),
		     at_rank_between_steps(distribution, rank + reach, resolution) - value),
	};
}

double tw_drift_margin(const struct tw_distribution *distribution, double value, tw_time resolution)
{
	double quarter = (double)distribution->calls / 4;
	double lower = at_rank_between_steps(distribution, quarter, resolution);
	double upper = at_rank_between_steps(distribution, 3 * quarter, resolution);
	return value * fmin((upper - lower) / lower, MAX_DRIFT);
}
