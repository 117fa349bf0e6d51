/* trigger_calls.h: finds the trigger calls among spans in order of entry, and ranks them. */
#pragma once

#include "decoder/timeline/calls.h"

struct tw_trigger_call {
	struct tw_call call;
	uint64_t index; // of its first span, among all those that were added
};

// A zeroed one is empty. Free `list`.
struct tw_trigger_calls {
	TW_VEC(struct tw_trigger_call) list;
	uint64_t spans; // that were added
	bool open;      // the last call may still continue in a tail call
};

// False when memory runs out.
bool tw_trigger_calls_add(struct tw_trigger_calls *calls, const struct tw_track *track,
			  const struct tw_span *span);

// Checks each against its snapshot's record. Call it after the last span.
void tw_trigger_calls_finish(struct tw_trigger_calls *calls, const struct tw_timeline *timeline);
// Keeps the `count` slowest, slowest first, less those whose return is not in the trace. A trigger
// that fires at an entry is one of those: its call has not run yet.
void tw_trigger_calls_keep_slowest(struct tw_trigger_calls *calls, size_t count);
