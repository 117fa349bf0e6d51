/* coverage.h: how much of a run the decoded trace covers, and what is missing from it. */
#pragma once

#include "base/buffer.h"
#include "decoder/timeline/timeline.h"

struct tw_coverage {
	tw_time covered;  // overlapping tracks count once; without a clock, all threads add up
	tw_time elapsed;  // of the whole run; 0: unknown
	bool to_the_end;  // it is one stretch, which ends where the run does
	size_t snapshots; // that were decoded
};

// Of the tracks that have been decoded, within the choice's range.
bool tw_coverage_measure(const struct tw_timeline *timeline, const struct tw_filter *filter,
			 struct tw_coverage *out, struct tw_error *err);
// "the last 8 ms of 184 s"
void tw_coverage_describe(const struct tw_coverage *coverage, enum tw_unit unit,
			  struct tw_buffer *out);

const char *tw_clock_description(const struct tw_timeline *timeline);

uint64_t tw_gap_count(const struct tw_totals *totals);
// "3 gaps (2 overflow, 1 missing image)"
void tw_gaps_describe(const struct tw_totals *totals, struct tw_buffer *out);

typedef TW_VEC(const struct tw_object *) tw_objects;
// The mapped files that cannot be found, by name. This opens all the others.
bool tw_missing_images(const struct tw_recording *recording, tw_objects *out, struct tw_error *err);
