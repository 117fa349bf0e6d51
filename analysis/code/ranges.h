/* ranges.h: the ranges of straight-line code that a filter selects, and their instructions. */
#pragma once

#include "decoder/timeline/timeline.h"
#include "image/instruction.h"

// Adds a fraction of a range's cost. A proper part's bounds are zero and the whole's upper bound.
void tw_code_cost_add(struct tw_code_cost *sum, const struct tw_code_cost *range, double part);

// A summary has them only if tw_summary_counts_code, and only for all calls together.
bool tw_code_ranges_count(struct tw_timeline *timeline, const struct tw_filter *filter,
			  struct tw_code_ranges *out, struct tw_error *err);

// Iterates over the instructions of a range. Each tw_range_next decodes one.
struct tw_range_cursor {
	struct tw_image *image;
	uint64_t address; // in the image, as is `insn.target`
	struct tw_instruction insn;
	uint32_t left; // after this one
};

struct tw_range_cursor tw_range_begin(const struct tw_code_range *range);
bool tw_range_next(struct tw_range_cursor *cursor);
