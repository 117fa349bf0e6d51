/* accounting.h: the span builder's state, and its arithmetic for one span.
 *
 * The functions are private to spans/, and inline because they run for every call and return. */
#pragma once

#include "decoder/spans/order.h"

// When something happened: an estimate, and the bounds that hold the truth.
struct tw_bounded_time {
	tw_time time, min, max;
};

// Where accumulator.h adds a span.
struct tw_span_place {
	uint32_t pair; // the number of its caller and callee, from 1; 0 while it has no place
	uint32_t edge, stack;
	uint32_t inner; // the stack under which its callees go
};

// A span that has not ended. TW_PASS_SUMS keeps no bounds, drift or call site.
struct tw_open_span {
	struct tw_bounded_time start;
	tw_time drift;    // the builder's, at its start
	tw_time children; // their durations so far
	tw_time covered;  // its function's, at its start
	tw_time gap_time; // the builder's, before its first gap; unset until it is has-gap
	uint64_t id, sequence, call_site;
	uint64_t first_instruction, child_instructions;
	uint32_t function, flags;
	struct tw_span_place place; // this and the next are only for TW_PASS_SUMMARY
	uint32_t first_call;        // of the calls that it carries on, in its thread's list
};

// What is needed to count a recursive function's time once.
struct tw_recursion {
	tw_time covered; // by the function's closed spans in `segment`
	uint32_t segment;
	uint32_t open; // spans of it
};

// Zero all but `err`. Only spans/ writes these fields, unless they say otherwise.
struct tw_builder {
	struct tw_error *err;
	bool failed;          // a reader sets this, with `err`, for a failure of its own
	tw_time drift;        // a reader raises this; a duration's bounds widen by what it grew
	double cycles_per_ns; // a reader sets this to the core's speed about now; 0: unknown

	TW_VEC(struct tw_open_span) stack;
	struct tw_bounded_time now;
	uint32_t estimated; // TW_SPAN_START_ESTIMATED if `now` is no measurement
	uint64_t instructions, instructions_before; // inside --from and --until, and before them
	uint64_t next_id;
	tw_time from, until;
	bool trims;
	bool in_gap;      // the innermost span is a gap that others live through
	tw_time gap_time; // of those so far
	TW_VEC(struct tw_recursion) recursion; // by function
	uint32_t segment;
	struct tw_open_span outside; // what a caller from before the segment would hold by now
	struct tw_span_order order;
	struct tw_thread_accumulator *accumulator; // a reader sets this for TW_PASS_SUMMARY
};

// The builder's clock and instruction count, as a value that a loop can keep in registers.
struct tw_instant {
	struct tw_bounded_time when;
	uint64_t instructions;
	uint32_t estimated;
};

static inline struct tw_instant tw_builder_instant(const struct tw_builder *builder)
{
	return (struct tw_instant){ builder->now, builder->instructions, builder->estimated };
}

// Counts one more open span of a function, and gives the time that its closed ones cover.
static inline tw_time tw_account_recursion(struct tw_builder *builder, uint32_t function)
{
	struct tw_recursion *recursion = &builder->recursion.items[function];
	if (__builtin_expect(recursion->segment != builder->segment, false))
		*recursion = (struct tw_recursion){ .segment = builder->segment };
	recursion->open++;
	return recursion->covered;
}

// Here and below, the function must already have its place in `recursion`.
static inline void tw_account_open(struct tw_builder *builder, enum tw_pass pass,
				   struct tw_open_span *open, struct tw_instant now,
				   uint32_t function, uint32_t flags, uint64_t call_site)
{
	// Field by field: for a compound literal, gcc would first clear it with a slow `rep stos`.
	open->start.time = now.when.time;
	open->children = 0;
	open->first_instruction = now.instructions;
	open->child_instructions = 0;
	open->function = function;
	open->flags = flags;
	if (pass != TW_PASS_SUMS) {
		open->flags |= now.estimated;
		open->start.min = now.when.min;
		open->start.max = now.when.max;
		open->drift = builder->drift;
		open->call_site = call_site;
	}
	if (pass == TW_PASS_SUMMARY)
		open->place.pair = 0;
	open->covered = tw_account_recursion(builder, function);
	open->id = builder->next_id++;
	open->sequence = builder->order.opened++;
}

// The times and counts of a span that sums need.
static inline void tw_account_measure(const struct tw_builder *builder,
				      const struct tw_open_span *open, struct tw_instant end,
				      struct tw_span *span)
{
	tw_time duration = end.when.time - open->start.time;
	span->start = open->start.time;
	span->end = end.when.time;
	span->self = duration - open->children;
	span->unique =
		duration - (builder->recursion.items[open->function].covered - open->covered);
	span->instructions = end.instructions - open->first_instruction;
	span->self_instructions = span->instructions - open->child_instructions;
	span->function = open->function;
}

// `flags` tell at which ends it is cut.
static inline void tw_account_sum(const struct tw_builder *builder, const struct tw_open_span *open,
				  struct tw_instant end, uint32_t flags)
{
	struct tw_span span;
	tw_account_measure(builder, open, end, &span);
	span.flags = flags;
	tw_cost_add(&builder->order.sums->items[span.function], &span, span.unique);
}

// `depth` is its index in the builder's stack.
static inline void tw_account_describe(const struct tw_builder *builder,
				       const struct tw_open_span *open, size_t depth,
				       struct tw_instant end, uint32_t flags, struct tw_span *span)
{
	tw_time duration = end.when.time - open->start.time;
	tw_time drift = builder->drift - open->drift;
	span->duration_min = TW_MIN(TW_MAX(end.when.min - open->start.max - drift, 0), duration);
	span->duration_max = TW_MAX(end.when.max - open->start.min + drift, duration);
	tw_account_measure(builder, open, end, span);
	span->flags = open->flags | flags | (end.estimated ? TW_SPAN_END_ESTIMATED : 0);
	span->gap_time = open->flags & TW_SPAN_HAS_GAP ? builder->gap_time - open->gap_time : 0;
	span->id = open->id;
	span->first_instruction = builder->instructions_before + open->first_instruction;
	span->call_site = open->call_site;
	span->depth = depth - builder->order.segment_callers;
}

// Adds the time of a span that has ended to its function and to its parent.
static inline void tw_account_credit(struct tw_builder *builder, const struct tw_open_span *open,
				     struct tw_open_span *parent, struct tw_instant end)
{
	struct tw_recursion *recursion = &builder->recursion.items[open->function];
	tw_time duration = end.when.time - open->start.time;
	parent->child_instructions += end.instructions - open->first_instruction;
	parent->children += duration;
	recursion->covered = open->covered + duration;
	recursion->open--;
}
