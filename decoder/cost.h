/* cost.h: what a set of spans adds up to. */
#pragma once

#include "base/vec.h"
#include "decoder/span.h"

struct tw_cost {
	uint64_t spans;        // 0: the function is not in the selection
	uint64_t calls;        // the spans whose entry was seen
	uint64_t instructions; // its own
	tw_time self, total;   // `total` counts recursive time once
	uint64_t whole;        // the spans that are not cut
	double whole_time; // their durations, whose sum deep recursion could take past any integer
};

// By function; may end before the last one.
typedef TW_VEC(struct tw_cost) tw_costs;

// `total` is the part of its duration that no other span has added yet.
static inline void tw_cost_add(struct tw_cost *cost, const struct tw_span *span, tw_time total)
{
	cost->spans++;
	cost->calls += !(span->flags & TW_SPAN_CUT_START);
	cost->instructions += span->self_instructions;
	tw_time_add(&cost->self, span->self);
	tw_time_add(&cost->total, total);
	bool whole = !(span->flags & TW_SPAN_CUT);
	cost->whole += whole;
	cost->whole_time += (double)(whole ? span->end - span->start : 0);
}
