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

// What the spans of one callee add up to under one caller.
struct tw_edge {
	uint32_t caller, callee;
	uint64_t call_site; // 0 unless edges are kept by call site
	uint64_t calls;     // the spans whose entry was seen
	tw_time total;      // time in recursive calls over this same edge counts once
	// Inclusive costs, of only the calls that are not inside another call of the callee.
	tw_time outermost;
	uint64_t outermost_instructions;
};

typedef TW_VEC(struct tw_edge) tw_edges;

#define TW_NO_CALLER UINT32_MAX

static inline void tw_edge_add(struct tw_edge *sum, const struct tw_edge *more)
{
	sum->calls += more->calls;
	tw_time_add(&sum->total, more->total);
	tw_time_add(&sum->outermost, more->outermost);
	sum->outermost_instructions += more->outermost_instructions;
}

// The parent of a call stack's outermost frame.
#define TW_NO_PATH UINT32_MAX

// A recursion N deep has N stacks, which take N * N / 2 frames to write out. So past this depth, a
// function that is already on a stack is repeated only as the innermost frame.
#define TW_STACK_DEPTH 512
