/* accumulator.h: adds each span to a summary as it ends, for TW_PASS_SUMMARY.
 *
 * A span gets its stack and its edge only when it, or a span inside it, first ends. By then it can
 * no longer be renamed or undone, and the span that ended last tells whether a tail call led to it.
 * For the same reason a call enters its histogram only when the next span ends. */
#pragma once

#include "base/map.h"
#include "decoder/spans/accounting.h"
#include "decoder/summary/summary.h"

#define TW_BY_TAIL_CALL (1u << 31)

// Where a span is added, and what decides that.
struct tw_place_entry {
	uint64_t call_site;
	uint32_t parent, caller, function; // the parent is a stack, and may have TW_BY_TAIL_CALL
	struct tw_span_place place;
};

// What all threads add to. Zero all but `sums.unit` and `other_stacks`.
struct tw_accumulator {
	struct tw_summary
		sums;          // without histograms, and without the edges in each thread's `roots`
	uint32_t other_stacks; // the function TW_OTHER_STACKS
	TW_VEC(struct tw_call_counter *) counters; // by function; null before its first call
	struct tw_map stacks, pairs, sites, edges; // each to an index plus one
	struct tw_place_entry *cache;              // direct-mapped
};

// A call that a tail call may yet carry on.
struct tw_unsettled_call {
	tw_time start, uncertainty;
	uint32_t function, flags;
	uint32_t stack; // under which further tail calls go
};

// One thread's state. Zero all but `shared`.
struct tw_thread_accumulator {
	struct tw_accumulator *shared;
	TW_VEC(uint32_t) active; // by pair of caller and callee: how many open spans have it
	// The edges without a caller, which get one if it is inferred, and their indexes by callee.
	tw_edges roots;
	struct tw_map root_of;
	// Those of each open span that a tail call entered, and then those that ended last, which
	// are the ones from `ended` on.
	TW_VEC(struct tw_unsettled_call) calls;
	size_t ended;
	struct {
		tw_time time, uncertainty;
		size_t depth;
	} end;
};

// How far the truth can be from the estimate.
static inline tw_time tw_uncertainty_of(const struct tw_bounded_time *when)
{
	return TW_MAX(when->max - when->time, when->time - when->min);
}

// These fail through the builder, whose `accumulator` they use.

// The span at `depth` of the builder's stack ends. Call it before tw_account_credit.
void tw_accumulate_span(struct tw_builder *builder, size_t depth, const struct tw_instant *end,
			uint32_t flags);
// The same, but quicker, for an ordinary call that returns: it has a parent and no flag that bears
// on sums, and no tail call follows it. `uncertainty` is that of `time`.
void tw_accumulate_return(struct tw_builder *builder, size_t depth, tw_time time,
			  tw_time uncertainty, uint64_t instructions);
// All that has ended with no caller in this stack segment was called by the bottom span, which has
// just been inferred. Their edges move to it, but their stacks stay without it.
void tw_accumulate_inferred_caller(struct tw_builder *builder);
// The stack segment is over, and has no open span.
void tw_accumulate_segment_end(struct tw_builder *builder);
// Drops a span's place, as it is about to be renamed or undone.
void tw_accumulate_forget(struct tw_builder *builder, struct tw_open_span *open);

// To read the sums while threads go on: prepare each builder, copy the shared sums, and add each
// builder's open spans to the copy, as if they were cut now. False when memory runs out.
bool tw_accumulator_prepare(struct tw_builder *builder);
bool tw_accumulator_copy(const struct tw_accumulator *accumulator, struct tw_summary *out);
bool tw_accumulator_add_open(const struct tw_builder *builder, struct tw_summary *copy);

void tw_accumulator_free(struct tw_accumulator *accumulator);
void tw_thread_accumulator_free(struct tw_thread_accumulator *thread);
