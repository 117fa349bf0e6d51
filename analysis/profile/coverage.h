/* coverage.h: how much of a run the decoded trace covers, and what is missing from it. */
#pragma once

#include "decoder/timeline/timeline.h"

struct tw_coverage {
	tw_time covered;  // overlapping tracks count once; without a clock, all threads add up
	tw_time elapsed;  // of the whole run; 0: unknown
	bool complete;    // at most 0.1% of the run is missing
	bool to_the_end;  // there is one snapshot, and it ends in the last 1% of the run
	size_t snapshots; // that were decoded
	bool of_summary;
	double share_seen; // of a summary, as from tw_summary_share_seen
};

// Measures the tracks that have been decoded so far, within the filter's time range.
bool tw_coverage_measure(const struct tw_timeline *timeline, const struct tw_filter *filter,
			 struct tw_coverage *out, struct tw_error *err);
// Whether the recording has trace, yet decoding gave no code at all. False under a time range,
// which may simply be empty.
bool tw_nothing_decoded(const struct tw_timeline *timeline, const struct tw_filter *filter);

// How far the true time can be from an estimate with these bounds.
static inline tw_time tw_uncertainty(tw_time estimate, tw_time min, tw_time max)
{
	return TW_MAX(estimate - min, max - estimate);
}

typedef TW_VEC(const struct tw_object *) tw_objects;
// Lists the mapped files that cannot be found, sorted by name. This opens all the others.
bool tw_missing_images(const struct tw_recording *recording, tw_objects *out, struct tw_error *err);
