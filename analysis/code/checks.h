/* checks.h: counts safety checks: conditional branches of which just one side leads to a failure.
 */
#pragma once

#include "analysis/code/source_location.h"
#include "decoder/timeline/timeline.h"

// One or more checks. In a sum, the first four fields are those of the first.
struct tw_check {
	const char *kind; // "bounds", "assert" and so on
	struct tw_image *image;
	uint64_t address; // of its branch
	struct tw_source_location where;
	uint64_t executions, failures, instructions;
	double share; // of all instructions
};

typedef TW_VEC(struct tw_check) tw_check_list;

struct tw_checks {
	tw_check_list lines, kinds; // sums by line and kind, and by kind; the most executed first
	struct tw_check total;
	uint64_t instructions; // of all the code that the filter selects
	bool partial;          // all the counts are lower bounds
};

// `out` must start zeroed, and be freed even after a failure.
bool tw_checks_count(struct tw_timeline *timeline, const struct tw_filter *filter,
		     struct tw_checks *out, struct tw_error *err);
void tw_checks_free(struct tw_checks *checks);
