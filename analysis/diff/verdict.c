#include "analysis/diff/verdict.h"

#include "analysis/profile/overview.h"
#include "decoder/timeline/losses.h"

#include <math.h>
#include <string.h>

// Between two runs of one build, memory layout and CPU frequency move all times by about this much.
#define RUN_TO_RUN 0.02
// Each run measures the probes' overhead anew, and the error of that shifts all calls alike.
#define CALIBRATION_ERROR (2 * TW_TIME_SCALE)
// The share of a call's stated uncertainty that is such an error, and so does not average out.
#define SYSTEMATIC_SHARE 0.4
// A change that may be noise is notable only if it exceeds the total divided by this.
#define NOTABLE_PART 200

// A total is measured once, so its noise is taken from the calls that make it up. Their margins
// are added as if fully correlated, which under a change of frequency they are.
static struct tw_estimate estimate_total(const struct tw_comparison *comparison,
					 enum tw_diff_side side)
{
	struct tw_estimate total = tw_series_mean(&comparison->total.sides[side].whole);
	double known = 0, margins = 0;
	tw_vec_each(function, &comparison->functions) {
		const struct tw_series *own = &function->sides[side].own;
		struct tw_estimate mean = tw_series_mean(own);
		// A few waits are chance events, so all of their time counts as noise.
		if (isnan(mean.margin) && function->sides[side].pseudo)
			mean.margin = mean.value;
		if (isnan(mean.margin))
			continue;
		known += mean.value * (double)own->count;
		margins += mean.margin * (double)own->count;
	}
	total.margin = known >= total.value * (double)comparison->divisors[side] / 2
			       ? total.value * margins / known
			       : NAN;
	return total;
}

// Also turns the sums of `stats` into means. Outliers are left out of real times.
static struct tw_estimate estimate_call(const struct tw_comparison *comparison,
					struct tw_function_stats *stats)
{
	double count = (double)stats->whole.count;
	bool trim = tw_comparison_is_timed(comparison) && count > 0;
	struct tw_estimate mean = (trim ? tw_series_trimmed_mean : tw_series_mean)(&stats->whole);
	if (trim && (tw_comparison_caps(comparison, TW_OLD)->patches_code ||
		     tw_comparison_caps(comparison, TW_NEW)->patches_code))
		mean.margin = hypot(mean.margin, CALIBRATION_ERROR);
	stats->with_outliers = stats->time / (double)stats->timed;
	stats->time = trim ? mean.value : stats->with_outliers;
	stats->instructions /= (double)stats->counted;
	return mean;
}

// Estimates the statistic of the function's calls from their distribution.
static struct tw_estimate estimate_stat(struct tw_comparison *comparison, enum tw_diff_side side)
{
	const struct tw_distribution *both = comparison->distributions, *calls = &both[side];
	struct tw_function_stats *stats = &comparison->total.sides[side];
	tw_time resolution = tw_probe_resolution(tw_comparison_recording(comparison, side));
	estimate_call(comparison, stats);
	// One fence serves both sides, so that calls of one length count in both or in neither.
	tw_time fence = TW_MAX(tw_outlier_fence(&both[TW_OLD]), tw_outlier_fence(&both[TW_NEW]));
	bool is_mean = comparison->stat == TW_STAT_MEAN;
	struct tw_estimate estimate =
		is_mean ? tw_estimate_mean(calls, fence)
			: tw_estimate_quantile(calls, tw_stat_one_in(comparison->stat), resolution);
	if (tw_comparison_is_timed(comparison))
		estimate.margin =
			hypot(estimate.margin, tw_drift_margin(calls, estimate.value, resolution));
	if (tw_comparison_caps(comparison, side)->patches_code)
		estimate.margin =
			hypot(estimate.margin,
			      fmax(SYSTEMATIC_SHARE * (calls->uncertainty - (double)resolution),
				   CALIBRATION_ERROR));
	if (comparison->metric == TW_METRIC_INSTRUCTIONS)
		stats->instructions = estimate.value / TW_TIME_SCALE;
	else
		stats->time = estimate.value;
	stats->with_outliers = is_mean ? calls->mean : stats->time;
	if (comparison->whole_run)
		stats->calls = calls->calls;
	return estimate;
}

static struct tw_estimate estimate_row(struct tw_comparison *comparison,
				       struct tw_comparison_row *row, enum tw_diff_side side)
{
	if (row->name)
		return estimate_call(comparison, &row->sides[side]);
	if (!comparison->filters[side]->function)
		return estimate_total(comparison, side);
	row->by_stat = comparison->distributions[side].calls;
	return row->by_stat ? estimate_stat(comparison, side)
			    : estimate_call(comparison, &row->sides[side]);
}

// Whether a function that one recording lacks may lie in what that recording has lost.
static bool may_be_hidden(const struct tw_comparison *comparison,
			  const struct tw_comparison_row *row, enum tw_diff_side lacking)
{
	unsigned losses = tw_losses_of_name(comparison->timelines[lacking],
					    comparison->losses[lacking], row->name);
	bool timed = tw_timeline_unit(comparison->timelines[lacking]) == TW_UNIT_NS;
	return comparison->unequal_work || losses & ~TW_LOSS_GAP ||
	       (losses && (!timed || row->sides[!lacking].self <= comparison->in_gaps[lacking]));
}

// Withdraws a verdict that the missing parts could overturn.
static void allow_for_losses(const struct tw_comparison *comparison, struct tw_comparison_row *row)
{
	bool old_bound = row->sides[TW_OLD].bound, new_bound = row->sides[TW_NEW].bound;
	bool open = row->verdict == TW_VERDICT_APPEARED   ? may_be_hidden(comparison, row, TW_OLD)
		    : row->verdict == TW_VERDICT_VANISHED ? may_be_hidden(comparison, row, TW_NEW)
		    : row->verdict == TW_VERDICT_SLOWER   ? old_bound
		    : row->verdict == TW_VERDICT_FASTER   ? new_bound
							  : old_bound || new_bound;
	if (!open && !row->gap && (row->name || !comparison->unequal_work))
		return;
	row->verdict = TW_VERDICT_UNSURE;
	row->change = (struct tw_change){ NAN, NAN, NAN };
}

tw_time tw_comparison_self_change(const struct tw_comparison *comparison,
				  const struct tw_comparison_row *row)
{
	return row->sides[TW_NEW].self / (tw_time)comparison->divisors[TW_NEW] -
	       row->sides[TW_OLD].self / (tw_time)comparison->divisors[TW_OLD];
}

// Sets `moved` and `notable`. Sums and counts say something only if they are of equal work.
static void weigh(const struct tw_comparison *comparison, struct tw_comparison_row *row)
{
	const struct tw_function_stats *sides = row->sides;
	uint64_t shared = TW_MIN(sides[TW_OLD].own.count, sides[TW_NEW].own.count);
	double costs[2], calls[2];
	for (enum tw_diff_side side = TW_OLD; side <= TW_NEW; side++) {
		double divisor = (double)comparison->divisors[side];
		double spans = (double)(comparison->unequal_work ? shared : sides[side].own.count);
		costs[side] = spans ? tw_series_mean(&sides[side].own).value * spans / divisor : 0;
		calls[side] = (double)sides[side].calls / divisor;
	}
	row->moved = fabs(costs[TW_NEW] - costs[TW_OLD]);
	row->notable = row->verdict >= TW_VERDICT_SLOWER;
	if (comparison->unequal_work)
		return;
	enum tw_diff_side fewer = calls[TW_OLD] < calls[TW_NEW] ? TW_OLD : TW_NEW;
	row->notable |= (calls[TW_OLD] != calls[TW_NEW] && !sides[fewer].partial && !row->gap) ||
			llabs(tw_comparison_self_change(comparison, row)) >
				comparison->total.sides[TW_OLD].self /
					(tw_time)comparison->divisors[TW_OLD] / NOTABLE_PART;
}

static void judge(struct tw_comparison *comparison, struct tw_comparison_row *row)
{
	struct tw_function_stats *sides = row->sides;
	bool timed = tw_comparison_is_timed(comparison);
	bool stepped = !tw_comparison_caps(comparison, TW_OLD)->has_time &&
		       !tw_comparison_caps(comparison, TW_NEW)->has_time;
	struct tw_estimate old = estimate_row(comparison, row, TW_OLD);
	struct tw_estimate new = estimate_row(comparison, row, TW_NEW);
	bool same_calls =
		sides[TW_OLD].whole.count == sides[TW_NEW].whole.count &&
		(row->name || comparison->divisors[TW_OLD] == comparison->divisors[TW_NEW]);
	// Instruction counts have no noise, unless the two hold different samples of the calls.
	if (stepped || (!timed && same_calls))
		old.margin = new.margin = 0;
	row->change = tw_change_between(old, new, timed ? RUN_TO_RUN : 0);
	// Nanoseconds cannot be compared with instructions.
	if (comparison->metric == TW_METRIC_TIME &&
	    tw_timeline_unit(comparison->timelines[TW_OLD]) !=
		    tw_timeline_unit(comparison->timelines[TW_NEW]))
		row->change = (struct tw_change){ NAN, NAN, NAN };
	if (row->name && (!sides[TW_OLD].own.count || !sides[TW_NEW].own.count))
		row->verdict = sides[TW_OLD].own.count ? TW_VERDICT_VANISHED : TW_VERDICT_APPEARED;
	else if (row->change.value == 0 && !timed)
		row->verdict = TW_VERDICT_SAME;
	else if (row->change.low > 0 || row->change.high < 0)
		row->verdict = row->change.low > 0 ? TW_VERDICT_SLOWER : TW_VERDICT_FASTER;
	else
		row->verdict = isnan(row->change.low) ? TW_VERDICT_UNSURE : TW_VERDICT_NOISE;
	allow_for_losses(comparison, row);
	for (enum tw_diff_side side = TW_OLD; row->name && side <= TW_NEW; side++)
		sides[side].partial = tw_losses_of_name(comparison->timelines[side],
							comparison->losses[side], row->name);
	weigh(comparison, row);
}

static int most_changed_first(const void *a, const void *b)
{
	const struct tw_comparison_row *left = a, *right = b;
	// Rounding keeps the order of equal changes from depending on the last bits.
	int order = TW_COMPARE(round(right->moved * 1000), round(left->moved * 1000));
	return order ? order : strcmp(left->name, right->name);
}

// If FUNC names one function, its row must not contradict the total.
static void copy_total_to_row(struct tw_comparison *comparison)
{
	const struct tw_comparison_row *total = &comparison->total;
	struct tw_comparison_row *named = NULL;
	size_t count = 0;
	tw_vec_each(row, &comparison->functions)
		if (tw_name_matches(row->name, comparison->filters[TW_OLD]->function) && !count++)
			named = row;
	if (count != 1)
		return;
	for (enum tw_diff_side side = TW_OLD; side <= TW_NEW; side++) {
		named->sides[side].calls = total->sides[side].calls;
		named->sides[side].time = total->sides[side].time;
		named->sides[side].instructions = total->sides[side].instructions;
	}
	named->change = total->change;
	named->verdict = total->verdict;
	named->by_stat = named->notable = true;
}

void tw_comparison_judge(struct tw_comparison *comparison)
{
	tw_vec_each(row, &comparison->functions)
		judge(comparison, row);
	judge(comparison, &comparison->total);
	if (comparison->total.by_stat)
		copy_total_to_row(comparison);
	tw_vec_sort(&comparison->functions, most_changed_first);
}
