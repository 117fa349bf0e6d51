/* runs.h: counts each straight run of instructions that the chosen trace went through.
 *
 * A run reaches from one event of the flow to the next. Its time excludes callees and the kernel.
 * Memory grows with the code that ran, not with the trace. */
#pragma once

#include "image/instruction.h"
#include "output/commands/query.h"

// What some executions of a stretch of code took, in all.
struct tw_spent {
	double time, time_min, time_max; // in tw_time
	double cycles;                   // 0: unknown
	double stall_time;               // the part of `time` that stalled executions took
};

// Adds what a part of a run took. Nothing bounds a part from below, or from above but the whole.
void tw_spent_add(struct tw_spent *sum, const struct tw_spent *run, double part);

struct tw_run {
	const struct tw_view *view;
	uint64_t start;
	uint64_t to; // where its last instruction went, unless that is a return
	uint32_t instructions;
	uint8_t kind, flags;    // of the event that ends it; only TW_BRANCH_INDIRECT is kept
	uint32_t successors[2]; // indexes plus one of runs that lately followed it
	uint64_t executions, stalls;
	struct tw_spent spent;
};

struct tw_runs {
	TW_VEC(struct tw_run) list;
	uint64_t instructions;
};

bool tw_runs_count(const struct tw_query *query, struct tw_runs *out, struct tw_error *err);
void tw_runs_free(struct tw_runs *runs);

// Steps through the instructions of a run.
struct tw_run_steps {
	struct tw_image *image;
	uint64_t address; // the image's own, as is `insn.target`
	struct tw_instruction insn;
	uint32_t left; // after this one
};

struct tw_run_steps tw_run_begin(const struct tw_run *run);
bool tw_run_step(struct tw_run_steps *steps);
