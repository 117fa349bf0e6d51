/* range_counter.h: counts and times each range of straight-line code that ran.
 *
 * A range reaches from the target of one branch (or other event of the flow) to the next one, as
 * between two LBR entries, except that an untaken conditional also ends it. Its time excludes
 * callees and the kernel. Memory grows with the code that ran, not with the trace. */
#pragma once

#include "base/map.h"
#include "decoder/branch.h"

// The total over all executions of some code.
struct tw_code_cost {
	double time, time_min, time_max; // in tw_time
	double cycles;                   // 0: unknown
	double stall_time;               // the part of `time` that stalled executions took
};

// An address in an image; or with no image, a run-time address.
struct tw_code_address {
	struct tw_image *image;
	uint64_t address;
};

struct tw_code_range {
	struct tw_code_address start;
	struct tw_code_address to; // where its last instruction went, unless that is a return
	uint32_t instructions;
	uint8_t kind, flags; // of the event that ends it; only TW_BRANCH_INDIRECT is kept
	uint64_t executions, stalls;
	struct tw_code_cost cost;

	// A cache: where it last ran, and the index + 1 of the ranges that last followed it.
	const struct tw_view *view;
	uint64_t run_start, run_to;
	uint32_t successors[2];
};

struct tw_code_ranges {
	TW_VEC(struct tw_code_range) list;
	uint64_t instructions; // executed in all
};

// Set `ranges`, and zero the rest.
struct tw_range_counter {
	struct tw_code_ranges *ranges;
	// From a hash to an index plus one: of the run-time addresses, which is a cache; and of
	// those in the images, or the next free number.
	struct tw_map running, known;
	uint32_t last; // the index plus one of the range that was counted last
};

// `before` is the event before the batch. False when memory runs out.
bool tw_range_counter_add(struct tw_range_counter *counter, const struct tw_branch *before,
			  const struct tw_branch_batch *batch);
// Drops what it knows by tw_view.
void tw_range_counter_forget_views(struct tw_range_counter *counter);
// Leaves the ranges.
void tw_range_counter_free(struct tw_range_counter *counter);

// Appends copies. False when memory runs out.
bool tw_code_ranges_add(struct tw_code_ranges *ranges, const struct tw_code_ranges *more);
void tw_code_ranges_free(struct tw_code_ranges *ranges);
