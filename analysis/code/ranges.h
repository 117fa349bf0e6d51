/* ranges.h: counts each straight run of instructions that the chosen trace went through.
 *
 * A run reaches from one event of the flow to the next. Its time excludes callees and the kernel.
 * Memory grows with the code that ran, not with the trace. */
#pragma once

#include "decoder/timeline/timeline.h"
#include "image/instruction.h"

// What some executions of a stretch of code took, in all.
struct tw_code_cost {
	double time, time_min, time_max; // in tw_time
	double cycles;                   // 0: unknown
	double stall_time;               // the part of `time` that stalled executions took
};

// Adds what a part of a run took. Nothing bounds a part from below, or from above but the whole.
void tw_code_cost_add(struct tw_code_cost *sum, const struct tw_code_cost *run, double part);

struct tw_code_range {
	const struct tw_view *view;
	uint64_t start;
	uint64_t to; // where its last instruction went, unless that is a return
	uint32_t instructions;
	uint8_t kind, flags;    // of the event that ends it; only TW_BRANCH_INDIRECT is kept
	uint32_t successors[2]; // indexes plus one of runs that lately followed it
	uint64_t executions, stalls;
	struct tw_code_cost spent;
};

struct tw_code_ranges {
	TW_VEC(struct tw_code_range) list;
	uint64_t instructions;
};

bool tw_code_ranges_count(struct tw_timeline *timeline, const struct tw_filter *filter,
			  struct tw_code_ranges *out, struct tw_error *err);
void tw_code_ranges_free(struct tw_code_ranges *runs);

// Steps through the instructions of a run.
struct tw_range_cursor {
	struct tw_image *image;
	uint64_t address; // the image's own, as is `insn.target`
	struct tw_instruction insn;
	uint32_t left; // after this one
};

struct tw_range_cursor tw_range_begin(const struct tw_code_range *run);
bool tw_range_next(struct tw_range_cursor *steps);
