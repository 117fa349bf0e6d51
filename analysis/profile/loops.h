/* loops.h: finds the runs of repeated calls in a list of spans, so that they can be folded.
 *
 * A run is consecutive siblings with their callees: calls of one function, or of several that
 * are interleaved, as in the body of a loop. */
#pragma once

#include "base/vec.h"
#include "decoder/span.h"

struct tw_loop_item {
	struct tw_span span; // `depth` counts from the outermost call that is shown
	bool pinned;         // it must not be part of a run
	// Indexes of items, set by tw_loops_find.
	uint32_t sibling; // the next that could share its run, or 0
	uint32_t after;   // the first that is not inside this one
	uint32_t run_end; // the first after its run; the next item if it is in no run
};

// The items are in order of entry. They may begin and end at any depth. Follow `run_end` from
// the first to visit every run and every call that stands alone.
void tw_loops_find(struct tw_loop_item *items, uint32_t count);
