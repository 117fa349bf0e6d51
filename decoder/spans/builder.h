/* builder.h: makes spans out of "now this opens" and "now the innermost closes".
 *
 * It keeps the books that are the same for every source: self time, recursion, ids, trimming to
 * --from and --until, and callers that are found late. A failure is kept in `failed`, after which
 * calls do nothing, so a reader checks only now and then.
 *
 * Invariant: every span ends exactly once, inside its parent. */
#pragma once

#include "decoder/span.h"

// When something happened: an estimate, and the bounds that hold the truth.
struct tw_moment {
	tw_time time, min, max;
};

// What a builder knows of a span that has not ended. Sums keep no bounds, drift or call site.
struct tw_open_span {
	struct tw_moment start;
	tw_time drift, children, covered;
	uint64_t id, ordinal, call_site;
	uint64_t first_instruction, child_instructions;
	uint32_t function, flags;
};

struct tw_function_books {
	tw_time covered; // by its closed spans in `segment`
	uint32_t segment;
	uint32_t open; // spans of it
};

struct tw_order_state;

struct tw_builder {
	// A reader may read these.
	TW_VEC(struct tw_open_span) stack;
	struct tw_moment now;
	bool failed;

	// A reader may set these.
	tw_time drift;        // never falls; a duration's bounds widen by what it grew meanwhile
	double cycles_per_ns; // of the core about now; 0: unknown
	uint32_t trigger; // the function of the trigger call, if that is not the one at its address

	uint64_t instructions, instructions_before; // inside --from and --until, and before them
	uint64_t next_id;
	uint32_t estimated; // TW_SPAN_START_ESTIMATED if `now` is no measurement
	tw_time from, until;
	bool trims;
	TW_VEC(struct tw_function_books) books;
	// A segment is a run of spans with no loss of the stack in it.
	uint32_t segment;
	struct tw_open_span outside; // what a caller from before the segment would hold by now
	struct tw_order_state *order;
	struct tw_error *err;
};

// A reader calls these around each stretch that it was given, in their order. The end closes what
// is still open as cut.
bool tw_builder_begin(struct tw_builder *builder, const struct tw_time_range *range);
bool tw_builder_end(struct tw_builder *builder, const struct tw_totals *totals);

void tw_builder_free(struct tw_builder *builder);

// A byte of trace decides at most six branches, which leaves room for inlined calls.
#define TW_IDS_PER_BYTE 100

// Says at which tw_track.position the coming events lie. Ids count on from there, so that they do
// not depend on what was skipped. Call it at places that do not depend on that either.
void tw_builder_seek(struct tw_builder *builder, uint64_t position);

uint64_t tw_builder_instructions_inside(struct tw_builder *builder, tw_time time,
					uint64_t instructions);

// Moves the clock on, past `instructions` more. It never goes back, whatever is given.
static inline void tw_builder_advance(struct tw_builder *builder, struct tw_moment moment,
				      bool measured, uint64_t instructions)
{
	if (__builtin_expect(builder->trims, false))
		instructions = tw_builder_instructions_inside(builder, moment.time, instructions);
	moment.time = TW_MAX(moment.time, builder->now.time);
	builder->now = moment;
	builder->estimated = measured ? 0 : TW_SPAN_START_ESTIMATED;
	builder->instructions += instructions;
}

// `call_site` is as in tw_span.
void tw_builder_open(struct tw_builder *builder, uint32_t function, uint32_t flags,
		     uint64_t call_site);
// Closes the innermost span, if there is one, and adds flags to it.
void tw_builder_close(struct tw_builder *builder, uint32_t flags);
// Closes spans until `depth` are left.
void tw_builder_close_to(struct tw_builder *builder, size_t depth, uint32_t flags);

// The innermost span, which has called no function yet, turns out to be of another function.
void tw_builder_rename(struct tw_builder *builder, uint32_t function);
// Takes back the last tw_builder_open, if nothing has opened or closed since.
bool tw_builder_retract(struct tw_builder *builder);

// A caller from before the segment comes to light. It becomes the outermost open span, cut at the
// segment's start, around all that the segment has held so far.
void tw_builder_reveal(struct tw_builder *builder, uint32_t function, uint32_t flags);
// Closes every span as cut, and begins a new segment. Call it at the first event of a track, and
// on both sides of a gap, whose own span thus has no parent.
void tw_builder_cut(struct tw_builder *builder);

static inline uint32_t tw_builder_open_count(const struct tw_builder *builder, uint32_t function)
{
	return function < builder->books.len ? builder->books.items[function].open : 0;
}
