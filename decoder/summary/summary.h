/* summary.h: what --summary keeps of a run in place of its trace: sums by function, by caller and
 * callee, and by call stack, and a histogram for each function. All threads are added together.
 *
 * Functions are numbered as in functions.h. A call that is still running counts as cut: its time so
 * far is in the sums, but it is in no histogram. */
#pragma once

#include "decoder/cost.h"
#include "decoder/range_counter.h"
#include "decoder/summary/histogram.h"

// Once TW_MAX_SUMMARY_STACKS are known, a new stack becomes this frame and its innermost one.
#define TW_OTHER_STACKS "[other stacks]"

// A node of the calling-context tree.
struct tw_summary_stack {
	uint32_t parent; // an earlier stack, or TW_NO_PATH
	uint32_t function;
	bool tail;    // it was entered by a tail call, so the parent's frame is gone
	uint64_t cut; // how many of its spans are
	uint64_t calls, instructions;
	tw_time self;
};

// A zeroed one is empty.
struct tw_summary {
	enum tw_unit unit;
	uint64_t began, time;    // the perf times between which it was made
	struct tw_totals totals; // but for `first` and `last`
	uint64_t threads;
	uint64_t regions;      // that have ended; 0 if all of the run is summed
	enum tw_reason ending; // as in tw_run_state
	uint64_t bytes;        // of the trace that it was made from
	bool knows_off_cpu;    // context switches were recorded
	bool lacks_stacks;     // it has TW_OTHER_STACKS
	tw_costs costs;        // by function, like the next; either may end before the last one
	TW_VEC(struct tw_call_histogram) histograms;
	// By call site where the source has branches, so a caller and a callee may have several,
	// which add up. The caller is TW_NO_CALLER if it is unknown.
	tw_edges edges;
	TW_VEC(struct tw_summary_stack) stacks;
	struct tw_code_ranges ranges; // empty unless tw_summary_counts_code
	void *stored; // the bytes that it was read from, which hold the names of missing images
};

// Counting every range of code is slow, so it is done only where that distorts no time.
static inline bool tw_summary_counts_code(const struct tw_source_caps *caps)
{
	return caps->has_branches && !caps->has_time;
}

void tw_summary_free(struct tw_summary *summary);
// Removes the edges to which nothing was added.
void tw_summary_drop_unused_edges(struct tw_summary *summary);

// The part of the threads' time on the CPU that lies in no gap, from 0 to 1.
double tw_summary_share_seen(const struct tw_summary *summary);
