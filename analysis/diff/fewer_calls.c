#include "analysis/diff/fewer_calls.h"

#define MAJOR_SHARE 0.1 // of the total
#define CLEAR_SLOWDOWN 0.25

// A change that only removes short calls raises the mean too, but never past the longest old call.
// In real time that one is an outlier, so there the size of the slowdown decides.
static bool is_more_than_removal(const struct tw_comparison *comparison,
				 const struct tw_comparison_row *row)
{
	const struct tw_function_stats *after = &row->sides[TW_NEW];
	if (tw_comparison_is_timed(comparison))
		return row->change.low > CLEAR_SLOWDOWN;
	return (comparison->metric == TW_METRIC_TIME ? after->time : after->instructions) >
	       row->sides[TW_OLD].longest;
}

const struct tw_comparison_row *tw_fewer_slower_calls(const struct tw_comparison *comparison)
{
	const struct tw_comparison_row *total = &comparison->total;
	if (comparison->filters[TW_OLD]->function || total->verdict != TW_VERDICT_FASTER ||
	    comparison->divisors[TW_OLD] != comparison->divisors[TW_NEW])
		return NULL;
	tw_vec_each(row, &comparison->functions) {
		const struct tw_function_stats *after = &row->sides[TW_NEW];
		double time = after->time * (double)after->calls;
		if (row->verdict == TW_VERDICT_SLOWER && after->calls < row->sides[TW_OLD].calls &&
		    time >= MAJOR_SHARE * total->sides[TW_NEW].time &&
		    is_more_than_removal(comparison, row))
			return row;
	}
	return NULL;
}
