/* order.h: takes spans as they end, and releases them in the order that was asked for.
 *
 * In order of entry, a parent comes before its children although it ends after them, and callers
 * from before the trace come first although they are inferred last. So each span gets a sequence
 * number when it opens, and that slot in a window when it ends.
 *
 * A short track is kept whole until its end. A long one takes two passes. The first remembers the
 * spans that outlive their window; with those, the second can release each window as it fills. The
 * second pass replays a log of the first one's windows or, if they did not fit, decodes again. */
#pragma once

#include "base/sort.h"
#include "decoder/cost.h"
#include "decoder/spans/window_log.h"

enum tw_pass {
	TW_PASS_SUMS,      // spans are added to `sums`, and not stored
	TW_PASS_SUMMARY,   // they are added to an accumulator, whose costs are `sums`
	TW_PASS_ANY_ORDER, // they are released as they end
	TW_PASS_WHOLE,     // by entry, the only pass over a short track
	TW_PASS_FIRST,     // by entry, the two passes over a long one
	TW_PASS_SECOND,
};

enum {
	TW_ORDER_BATCH = 128,   // spans in any order; few enough to stay in the L1 cache
	TW_ORDER_WINDOW = 4096, // spans by entry
};

// Beside the public flags: the span lies outside --from and --until.
#define TW_SPAN_HIDDEN (1U << 31)
// In place of a sequence number, an inferred caller has this bit and its index in `inferred`.
#define TW_SEQUENCE_INFERRED (1ULL << 63)

// A span that was still open when its window was released.
struct tw_long_span {
	uint64_t sequence;
	struct tw_span span;
};

// The inferred callers of one stack segment, and the sequence numbers of the spans inside them.
struct tw_caller_group {
	uint64_t first, end;
	size_t first_caller, callers; // in `inferred`
};

// How to recognise a track's trigger call.
struct tw_trigger_match {
	uint32_t function; // UINT32_MAX: the track has none
	bool at_entry;     // it is the last one entered, not the last one that returned
};

struct tw_span_batch {
	struct tw_span *items;
	size_t len;
};

struct tw_span_order {
	enum tw_pass pass;
	tw_costs *sums;
	TW_VEC(struct tw_span) window;        // `len` is used only in any order
	uint64_t first, opened;               // the sequence numbers in the window
	TW_VEC(struct tw_span_batch) batches; // the output of the last release
	size_t released;                      // the slots of the window that those point into

	TW_VEC(struct tw_long_span) long_spans;
	TW_VEC(struct tw_span) inferred;
	TW_VEC(struct tw_caller_group) groups;
	size_t next_long, next_group;
	bool in_group;          // the next span to release lies inside that group
	uint64_t segment_first; // a sequence number
	uint32_t segment_callers;
	struct tw_span discarded; // takes the spans that a pass has no use for
	tw_addresses uncertain;   // the ids of spans that the first pass wrongly took to be certain
	size_t next_uncertain;

	size_t log_limit; // set this before a first pass
	bool logging;     // the first pass still fills its windows, as `log` has had room for all
	struct tw_window_log log;

	struct tw_trigger_match trigger;
	uint64_t trigger_id;   // of the best candidate so far
	bool trigger_complete; // it has ended within the trace
	// The last span of the trigger's function to end; 0: none yet.
	uint64_t last_id;
	tw_time last_end;
};

bool tw_order_needs_two_passes(const struct tw_track *track);
// Those that return a bool return false when memory runs out.
bool tw_order_begin(struct tw_span_order *order, enum tw_pass pass,
		    struct tw_trigger_match trigger);
void tw_order_free(struct tw_span_order *order);

// Whether tw_order_release is due. Both passes must release after the same events, so that they
// agree on which spans are long.
static inline bool tw_order_is_full(const struct tw_span_order *order)
{
	return order->window.len >= TW_ORDER_BATCH ||
	       (order->opened - order->first > TW_ORDER_WINDOW && order->pass >= TW_PASS_FIRST);
}

// Fills `batches` with one window, or at the end of a track with all that is left.
bool tw_order_release(struct tw_span_order *order, bool all);
// In a first pass, call this after each tw_order_release.
void tw_order_log(struct tw_span_order *order, double cycles_per_ns);
// In a second pass, while the log has more: releases its next window, in place of a builder.
bool tw_order_replay(struct tw_span_order *order, double *cycles_per_ns);

// Drops the batches. Call it before any more spans open or end.
void tw_order_resume(struct tw_span_order *order);

// Makes room for one more span to open.
bool tw_order_reserve(struct tw_span_order *order);
// Where to write a span that ends. Null when memory runs out.
struct tw_span *tw_order_slot(struct tw_span_order *order, uint64_t sequence);
bool tw_order_add_inferred(struct tw_span_order *order, uint64_t *sequence);
void tw_order_end_segment(struct tw_span_order *order);
// At the end of a first pass: makes the second give this span as uncertain.
bool tw_order_add_uncertain(struct tw_span_order *order, uint64_t id);
// Offers a span that has just ended, and is of the trigger's function, has no start, or is a gap.
void tw_order_consider_trigger(struct tw_span_order *order, const struct tw_span *span);
