/* ipc.h: instructions per cycle along a track, from the spans of a TW_BY_ENTRY walk.
 *
 * A window runs from one measured time to another. An estimated time is itself placed by
 * instruction count, so a rate taken from it would be made up. */
#pragma once

#include "decoder/functions.h"
#include "decoder/span.h"

// Over fewer, the rate tells more about how instructions retire in bursts than about the code.
#define TW_IPC_WINDOW 500

// A zeroed window is closed.
struct tw_ipc_window {
	tw_time start;
	uint64_t first_instruction;
	bool open;
};

struct tw_ipc_sample {
	tw_time start, end;
	double per_ns;
};

static inline bool tw_ipc_measure(const struct tw_ipc_window *window, tw_time end,
				  uint64_t instruction, struct tw_ipc_sample *out)
{
	if (!window->open || end <= window->start || instruction <= window->first_instruction)
		return false;
	double instructions = (double)(instruction - window->first_instruction);
	*out = (struct tw_ipc_sample){
		window->start, end, instructions * TW_TIME_SCALE / (double)(end - window->start)
	};
	return true;
}

// Whether the span completes a window. Only a span with no children can, since only their ends come
// in order of time.
static inline bool tw_ipc_observe(struct tw_ipc_window *window, const struct tw_span *span,
				  struct tw_ipc_sample *out)
{
	uint64_t last = span->first_instruction + span->instructions;
	bool measured;
	if (span->function < TW_FUNCTION_FIRST) {
		measured = !(span->flags & TW_SPAN_START_ESTIMATED) &&
			   tw_ipc_measure(window, span->start, span->first_instruction, out);
	} else {
		if ((window->open && last - window->first_instruction < TW_IPC_WINDOW) ||
		    span->flags & TW_SPAN_END_ESTIMATED || span->self != span->end - span->start)
			return false;
		measured = tw_ipc_measure(window, span->end, last, out);
	}
	*window = (struct tw_ipc_window){ span->end, last, !(span->flags & TW_SPAN_END_ESTIMATED) };
	return measured;
}
