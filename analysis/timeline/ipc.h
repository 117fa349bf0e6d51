/* ipc.h: instructions per cycle along a track, from its spans in order of entry.
 *
 * Invariant: a sample starts and ends at measured times. An estimated time is itself interpolated
 * by instruction count, so a rate computed from one would be made up. */
#pragma once

#include "decoder/functions.h"
#include "decoder/span.h"

// The instructions that a sample should cover. Over fewer, the rate mostly shows that instructions
// retire in bursts.
#define TW_IPC_WINDOW 500

// Where the next sample starts. Zero it at each outermost span, as trace may be left out before it.
struct tw_ipc_window {
	tw_time start;
	uint64_t first_instruction;
	bool open; // `start` was measured
};

struct tw_ipc_sample {
	tw_time start, end;
	double ipc;
};

// Takes the next span, and returns whether that completes a sample. A span outside user code ends
// the sample at its start. Of the others only leaf calls can, since only they end in order of time.
static inline bool tw_ipc_add(struct tw_ipc_window *window, const struct tw_span *span,
			      double cycles_per_ns, struct tw_ipc_sample *out)
{
	bool user = span->function >= TW_FUNCTION_FIRST;
	bool end_measured = !(span->flags & TW_SPAN_END_ESTIMATED);
	uint64_t last = span->first_instruction + span->instructions;
	if (user && ((window->open && last - window->first_instruction < TW_IPC_WINDOW) ||
		     !end_measured || span->self != span->end - span->start))
		return false;

	struct tw_ipc_window from = *window;
	*window = (struct tw_ipc_window){ span->end, last, end_measured };
	tw_time end = user ? span->end : span->start;
	uint64_t instruction = user ? last : span->first_instruction;
	if (!from.open || (!user && span->flags & TW_SPAN_START_ESTIMATED) || end <= from.start ||
	    instruction <= from.first_instruction)
		return false;
	double instructions = (double)(instruction - from.first_instruction);
	double per_ns = instructions * TW_TIME_SCALE / (double)(end - from.start);
	*out = (struct tw_ipc_sample){ from.start, end, per_ns / cycles_per_ns };
	return true;
}
