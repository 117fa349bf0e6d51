/* builder.h: makes spans out of "a function is entered now" and "the innermost one ends now".
 *
 * It does the accounting that is the same for every source: self time, recursion, ids, trimming to
 * --from and --until, and callers that are inferred late. A failure is kept in `failed`, after
 * which calls do nothing, so a reader need check only now and then.
 *
 * A stack segment is a run of spans in which the call stack is never lost.
 *
 * Invariant: every span ends exactly once, inside its parent. */
#pragma once

#include "decoder/spans/accounting.h"

// Starts a pass over a track.
void tw_builder_begin(struct tw_builder *builder, const struct tw_time_range *range,
		      enum tw_pass pass, struct tw_trigger_match trigger);
void tw_builder_free(struct tw_builder *builder);

// Fails the builder for want of memory, unless `allocated`. Returns `allocated`.
static inline bool tw_builder_check(struct tw_builder *builder, bool allocated)
{
	if (!allocated)
		builder->failed = !tw_fail_memory(builder->err);
	return allocated;
}

// A reader asks this after each event, and stops feeding the builder once it is false.
static inline bool tw_builder_wants_more(const struct tw_builder *builder)
{
	return !builder->failed && !tw_order_is_full(&builder->order);
}

// Beside the public flags: the call cannot have returned and been made again during a gap.
#define TW_SPAN_RUNS_ONCE (1U << 30)

// A byte of trace decides at most six branches, which leaves room for inlined calls.
#define TW_IDS_PER_BYTE 100

// Says at which tw_track.position the coming events lie. Ids count on from there, so that they do
// not depend on what was skipped. Call it at places that do not depend on that either.
void tw_builder_seek(struct tw_builder *builder, uint64_t position);

uint64_t tw_builder_instructions_inside(struct tw_builder *builder, tw_time time,
					uint64_t instructions);

// Moves the clock on, past `instructions` more. It never goes back, whatever is given.
static inline void tw_builder_advance(struct tw_builder *builder, struct tw_bounded_time when,
				      bool measured, uint64_t instructions)
{
	if (__builtin_expect(builder->trims, false))
		instructions = tw_builder_instructions_inside(builder, when.time, instructions);
	when.time = TW_MAX(when.time, builder->now.time);
	builder->now = when;
	builder->estimated = measured ? 0 : TW_SPAN_START_ESTIMATED;
	builder->instructions += instructions;
}

// `call_site` is as in tw_span.
void tw_builder_open(struct tw_builder *builder, uint32_t function, uint32_t flags,
		     uint64_t call_site);
// Opens the span of a gap that the open spans live through. They become has-gap, and so will any
// caller that is inferred later. They also become uncertain, unless they are TW_SPAN_RUNS_ONCE.
void tw_builder_open_gap(struct tw_builder *builder, uint32_t function);
// Closes the innermost span, if there is one, and adds flags to it.
void tw_builder_close(struct tw_builder *builder, uint32_t flags);
// Closes spans until `depth` are left.
void tw_builder_close_to(struct tw_builder *builder, size_t depth, uint32_t flags);

// Changes the flags of the open span at `depth`, if there is one.
void tw_builder_set_flags(struct tw_builder *builder, size_t depth, uint32_t set, uint32_t clear);
// The innermost span, which has called no function yet, turns out to be of another function.
void tw_builder_rename(struct tw_builder *builder, uint32_t function);
// Undoes the last tw_builder_open, if nothing has opened or closed since.
bool tw_builder_undo_open(struct tw_builder *builder);

// Adds a caller from before the segment, which a return has just given away. It becomes the
// outermost open span, cut at the segment's start, around all that the segment has held so far.
void tw_builder_infer_caller(struct tw_builder *builder, uint32_t function, uint32_t flags);
// Closes every span as cut, and begins a new segment. Call it at the first event of a track, and
// on both sides of a gap that no call spans, whose own span thus has no parent.
void tw_builder_cut(struct tw_builder *builder);

static inline uint32_t tw_builder_open_count(const struct tw_builder *builder, uint32_t function)
{
	return function < builder->recursion.len ? builder->recursion.items[function].open : 0;
}
