/* comparison.h: two recordings side by side, by function.
 *
 * Functions are matched by name alone, since a new build has new addresses and may have a new path.
 */
#pragma once

#include "analysis/diff/series.h"
#include "base/map.h"
#include "decoder/timeline/timeline.h"

enum tw_metric { TW_METRIC_TIME, TW_METRIC_INSTRUCTIONS };
enum tw_age { TW_OLD, TW_NEW };

// From TW_VERDICT_SLOWER on, the change is certain.
enum tw_verdict {
	TW_VERDICT_SAME,
	TW_VERDICT_NOISE,  // the interval holds no change
	TW_VERDICT_UNSURE, // too few calls to tell noise
	TW_VERDICT_SLOWER,
	TW_VERDICT_FASTER,
	TW_VERDICT_APPEARED,
	TW_VERDICT_VANISHED,
};

const char *tw_verdict_name(enum tw_verdict verdict);

// One function in one recording.
struct tw_measured {
	uint64_t calls;
	tw_time self;
	double time, instructions; // of the whole calls, with their callees
	struct tw_series whole;    // in the metric: those calls
	struct tw_series own;      // in the metric: every span's own part
	struct tw_image *image;
	bool outside; // it is no function, but such as [off-cpu]
};

struct tw_compared {
	char *name;
	struct tw_measured sides[2];
	struct tw_change change; // per call
	enum tw_verdict verdict;
};

// Set `metric`, and zero the rest.
struct tw_comparison {
	enum tw_metric metric;
	// All that is chosen, as if it were one call; or the outermost calls of a chosen function.
	struct tw_compared total;
	TW_VEC(struct tw_compared) functions; // by how much their own cost changed
	struct tw_map names;                  // the hash of a name, to its function + 1
};

bool tw_comparison_add(struct tw_comparison *comparison, enum tw_age age,
		       struct tw_timeline *timeline, const struct tw_filter *filter,
		       struct tw_error *err);
// How the figures in the metric came about.
struct tw_method {
	bool by_call; // a function was chosen
	bool timed;   // they are real time
	bool stepped; // both recordings were stepped, so nothing in them is noise
	bool probed;  // either has had the probes' cost taken out
};

// Call this after both are added. It leaves disturbances out of the `time` of whole calls.
void tw_comparison_judge(struct tw_comparison *comparison, struct tw_method method);
void tw_comparison_free(struct tw_comparison *comparison);
