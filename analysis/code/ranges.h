/* ranges.h: counts and times each range of straight-line code that ran.
 *
 * A range reaches from the target of one branch (or other event of the flow) to the next one, as
 * between two LBR entries, except that an untaken conditional also ends it. Its time excludes
 * callees and the kernel. Memory grows with the code that ran, not with the trace. */
#pragma once

#include "decoder/timeline/timeline.h"
#include "image/instruction.h"

// The total over all executions of some code.
struct tw_code_cost {
	double time, time_min, time_max; // in tw_time
	double cycles;                   // 0: unknown
	double stall_time;               // the part of `time` that stalled executions took
};

// Adds a fraction of a range's cost. A proper part's bounds are zero and the whole's upper bound.
void tw_code_cost_add(struct tw_code_cost *sum, const struct tw_code_cost *range, double part);

struct tw_code_range {
	const struct tw_view *view;
	uint64_t start;
	uint64_t to; // where its last instruction went, unless that is a return
	uint32_t instructions;
	uint8_t kind, flags;    // of the event that ends it; only TW_BRANCH_INDIRECT is kept
	uint32_t successors[2]; // a cache: the index + 1 of the ranges that last followed it
	uint64_t executions, stalls;
	struct tw_code_cost cost;
};

struct tw_code_ranges {
	TW_VEC(struct tw_code_range) list;
	uint64_t instructions; // executed in all
};

bool tw_code_ranges_count(struct tw_timeline *timeline, const struct tw_filter *filter,
			  struct tw_code_ranges *out, struct tw_error *err);
void tw_code_ranges_free(struct tw_code_ranges *ranges);

// Iterates over the instructions of a range. Each tw_range_next decodes one.
struct tw_range_cursor {
	struct tw_image *image;
	uint64_t address; // in the image, as is `insn.target`
	struct tw_instruction insn;
	uint32_t left; // after this one
};

struct tw_range_cursor tw_range_begin(const struct tw_code_range *range);
bool tw_range_next(struct tw_range_cursor *cursor);
