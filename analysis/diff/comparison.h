/* comparison.h: compares two recordings by function, and judges whether each change is noise.
 *
 * Functions are matched by name alone, since a new build has new addresses and may have a new path.
 */
#pragma once

#include "analysis/diff/comparability.h"
#include "analysis/diff/series.h"

enum tw_metric { TW_METRIC_TIME, TW_METRIC_INSTRUCTIONS };
enum tw_diff_side { TW_OLD, TW_NEW };

// From TW_VERDICT_SLOWER on, the change is significant.
enum tw_verdict {
	TW_VERDICT_SAME,
	TW_VERDICT_NOISE,  // the confidence interval includes zero
	TW_VERDICT_UNSURE, // there is no interval, as with too few calls; or the figures are
			   // partial
	TW_VERDICT_SLOWER,
	TW_VERDICT_FASTER,
	TW_VERDICT_APPEARED,
	TW_VERDICT_VANISHED,
};

// One function in one recording.
struct tw_function_stats {
	uint64_t calls;
	tw_time self;
	bool partial;              // `calls` and `self` are lower bounds
	bool bound;                // so is the metric of a call
	uint64_t timed, counted;   // the calls whose length is known; and whose instructions are
	double time, instructions; // means of the whole calls, with callees; NaN if there is none
	struct tw_series whole;    // the metric of each whole call
	struct tw_series own;      // the metric of each span, without callees
	struct tw_image *image;
	bool pseudo; // it is a pseudo-function, such as [off-cpu]
};

struct tw_comparison_row {
	char *name;
	struct tw_function_stats sides[2];
	struct tw_change change; // per call
	enum tw_verdict verdict;
	bool gap;     // it is a gap's pseudo-function, which tells nothing of the program
	bool notable; // the change is significant, or large, or in the number of calls
};

// Set the first three fields, and zero the rest.
struct tw_comparison {
	struct tw_timeline *timelines[2];
	const struct tw_filter *filters[2];
	enum tw_metric metric;
	struct tw_comparability comparability;
	unsigned losses[2]; // enum tw_loss
	tw_time in_gaps[2];
	// The outermost calls of the filter's function; without one, everything as a single call.
	struct tw_comparison_row total;
	TW_VEC(struct tw_comparison_row) functions; // by how much their self cost changed
	const char *wrapped; // the path of a recording whose total covers just the end of its run
	size_t inline_searches; // so far
};

bool tw_comparison_build(struct tw_comparison *comparison, struct tw_error *err);
void tw_comparison_free(struct tw_comparison *comparison);

enum tw_gate { TW_GATE_PASSED, TW_GATE_MAYBE_NOISE, TW_GATE_PARTIAL, TW_GATE_FAILED };

// Whether the total grew by more than a fraction. Recordings that are not comparable pass.
// TW_GATE_PARTIAL: a total is a lower bound, which leaves it open.
enum tw_gate tw_comparison_gate(const struct tw_comparison *comparison, double max_regression);
// Whether a function that appeared or vanished is inlined in the other build. This reads all of an
// image's debug info, so only the first few such rows are looked up, and later ones give false.
bool tw_comparison_is_inlined(struct tw_comparison *comparison,
			      const struct tw_comparison_row *row);
