/* order.h: takes spans as they end, and hands them on in the order that was asked for.
 *
 * A parent comes before its children but ends after them, and callers from before the trace are
 * found last of all. A short track is simply kept until its end. A long one is decoded twice: the
 * survey remembers only the spans that outlive a window, and with those the replay can hand on
 * each window as it fills. */
#pragma once

#include "decoder/timeline/timeline.h"

enum tw_pass { TW_PASS_SUMS, TW_PASS_ANY_ORDER, TW_PASS_KEEP, TW_PASS_SURVEY, TW_PASS_REPLAY };

enum {
	TW_ORDER_BATCH = 128,   // spans in any order; few enough to stay in the first cache
	TW_ORDER_WINDOW = 4096, // spans by entry
};

// Beside the public flags: the span lies outside --from and --until.
#define TW_SPAN_HIDDEN (1U << 31)
// In the ordinal of a caller that was revealed, beside its index in `revealed`.
#define TW_ORDINAL_REVEALED (1ULL << 63)

struct tw_late_span {
	uint64_t ordinal;
	struct tw_span span;
};

// A segment with revealed callers: the ordinals that they enclose, and their place in `revealed`.
struct tw_enclosure {
	uint64_t first, end;
	size_t first_caller, callers;
};

// Where a track's trigger call is sought.
struct tw_trigger_watch {
	uint32_t function; // UINT32_MAX: none
	bool at_entry;     // the last one entered, not the last one that returned
};

struct tw_order_state {
	// Given by the timeline.
	enum tw_order order;
	const struct tw_span_sink *sink;
	struct tw_timeline *timeline;
	bool (*watch)(struct tw_timeline *, const struct tw_track *, struct tw_trigger_watch *,
		      struct tw_error *);

	const struct tw_track *track;
	enum tw_pass pass;
	tw_costs *sums; // in TW_PASS_SUMS, which makes no spans
	TW_VEC(struct tw_span) window;
	uint64_t first, opened; // the ordinals in the window
	TW_VEC(struct tw_late_span) late;
	TW_VEC(struct tw_span) revealed;
	TW_VEC(struct tw_enclosure) enclosures;
	size_t next_late, next_enclosure;
	bool enclosed;          // the next span to hand on lies in that enclosure
	uint64_t segment_first; // ordinal
	uint32_t segment_callers;
	struct tw_span unwanted; // takes the spans that a pass has no use for

	bool trigger_at_entry, trigger_complete;
	uint64_t trigger_id;
};

// Whether a walk by entry must be given this stretch twice in a row.
bool tw_order_needs_survey(const struct tw_time_range *range);

bool tw_order_begin(struct tw_order_state *order, const struct tw_time_range *range,
		    struct tw_error *err);
bool tw_order_end(struct tw_order_state *order, const struct tw_totals *totals,
		  struct tw_error *err);
void tw_order_free(struct tw_order_state *order);

static inline bool tw_order_is_full(const struct tw_order_state *order, enum tw_pass pass)
{
	return pass > TW_PASS_ANY_ORDER && order->opened - order->first >= TW_ORDER_WINDOW;
}

// Called when the window is full, before it takes another span.
bool tw_order_make_room(struct tw_order_state *order, struct tw_error *err);
bool tw_order_reveal(struct tw_order_state *order, uint64_t *ordinal, struct tw_error *err);
void tw_order_cut(struct tw_order_state *order);
// Where to write a span that was revealed or has outlived its window. Null when memory runs out.
struct tw_span *tw_order_late_slot(struct tw_order_state *order, uint64_t ordinal);
// Offers a span of the trigger's function that has just ended.
void tw_order_consider_trigger(struct tw_order_state *order, const struct tw_span *span);
