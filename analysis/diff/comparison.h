/* comparison.h: gathers the calls of two recordings by function, to compare them.
 *
 * Functions are matched by name alone, since a new build has new addresses and may have a new path.
 */
#pragma once

#include "analysis/diff/comparability.h"
#include "analysis/diff/extent.h"
#include "analysis/diff/function_stats.h"
#include "analysis/diff/statistic.h"

enum tw_diff_side { TW_OLD, TW_NEW };

// From TW_VERDICT_SLOWER on, the change is significant.
enum tw_verdict {
	TW_VERDICT_SAME,
	TW_VERDICT_NOISE,  // the confidence interval includes zero
	TW_VERDICT_UNSURE, // too few calls for an interval, partial figures, or unequal work
	TW_VERDICT_SLOWER,
	TW_VERDICT_FASTER,
	TW_VERDICT_APPEARED,
	TW_VERDICT_VANISHED,
};

struct tw_comparison_row {
	char *name;
	struct tw_function_stats sides[2];
	struct tw_change change; // per call
	enum tw_verdict verdict;
	double moved; // by how much its own cost changed, in the work that both recordings hold
	bool by_stat; // its figures per call are from `distributions`, not means of its spans
	bool gap;     // it is a gap's pseudo-function, which tells nothing of the program
	bool notable; // the change is significant, or large, or in the number of calls
};

// Set the first four fields, and zero the rest.
struct tw_comparison {
	struct tw_timeline *timelines[2];
	const struct tw_filter *filters[2];
	enum tw_metric metric;
	enum tw_stat stat; // of the total's calls; the mean unless the filters name a function
	struct tw_comparability comparability;
	struct tw_extent extents[2];
	bool unequal_work; // no function is named, and the extents do not match
	// If the two hold different numbers of regions or of the function's calls, those; else 1.
	uint64_t divisors[2];
	// The function's outermost calls, where the mean of those in the trace is not what is
	// judged.
	struct tw_distribution distributions[2];
	bool whole_run; // they are every call of the run, as the trigger or a summary timed them
	unsigned losses[2]; // enum tw_loss
	tw_time in_gaps[2];
	// The outermost calls of the filter's function; without one, everything as a single call,
	// or a region as one. Its `time` or `instructions` is the `stat` of those calls.
	struct tw_comparison_row total;
	TW_VEC(struct tw_comparison_row) functions; // by how much their self cost changed
	size_t inline_searches;                     // so far
};

static inline const struct tw_recording *
tw_comparison_recording(const struct tw_comparison *comparison, enum tw_diff_side side)
{
	return tw_timeline_recording(comparison->timelines[side]);
}

static inline const struct tw_source_caps *
tw_comparison_caps(const struct tw_comparison *comparison, enum tw_diff_side side)
{
	return tw_source_caps(tw_comparison_recording(comparison, side)->setup.source);
}

// Whether what is compared is real time.
static inline bool tw_comparison_is_timed(const struct tw_comparison *comparison)
{
	return comparison->metric == TW_METRIC_TIME &&
	       tw_timeline_unit(comparison->timelines[TW_OLD]) == TW_UNIT_NS;
}

// Leaves sums, which tw_comparison_judge turns into figures per call.
bool tw_comparison_read(struct tw_comparison *comparison, struct tw_error *err);
void tw_comparison_free(struct tw_comparison *comparison);

// Whether a function that appeared or vanished is inlined in the other build. This reads all of an
// image's debug info, so only the first few such rows are looked up, and later ones give false.
bool tw_comparison_is_inlined(struct tw_comparison *comparison,
			      const struct tw_comparison_row *row);
