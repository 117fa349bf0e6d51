/* frames.h: matches a thread's probe events by their stack pointers, and drives the builder.
 *
 * A call's entry and exit have the same stack pointer, whichever function's code the exit is in. An
 * event above an open call shows that the call is over: unwound if the two are near, and perhaps
 * waiting on a fiber's stack if they are far apart. */
#pragma once

#include "base/map.h"
#include "decoder/probe/events.h"
#include "decoder/spans/builder.h"

struct tw_probe_frame {
	uint32_t sp;
	uint32_t function;
	uint32_t signal; // 1 + the index of the innermost signal handler's frame, this one included
	uint8_t opened_by; // enum tw_event_kind
	bool confirmed;    // its exit has been seen, by looking ahead from a gap
	uint32_t number;   // of the function, in the event that opened it
};

// Events have the low halves of stack pointers, so only their distances mean anything.
static inline int64_t tw_sp_above(uint32_t sp, uint32_t other)
{
	return (int32_t)(sp - other);
}

// Whether an exit at `sp` is the frame's. `from_library` is for TW_EVENT_LIBRARY_RETURN.
static inline bool tw_probe_frame_ends(const struct tw_probe_frame *frame, uint32_t sp,
				       bool from_library, uint32_t function)
{
	if (frame->sp != sp)
		return false;
	if (!from_library)
		return frame->opened_by == TW_EVENT_ENTRY;
	return frame->opened_by == TW_EVENT_LIBRARY_JUMP ||
	       (frame->opened_by == TW_EVENT_LIBRARY_CALL && frame->function == function);
}

// An event's time is known to within half a step of the TSC.
static inline struct tw_bounded_time tw_probe_time(tw_time time, tw_time half_step)
{
	return (struct tw_bounded_time){ time, TW_MAX(time - half_step, 0), time + half_step };
}

// Zero all but the builder. Each frame has its open span in it, at the same depth.
struct tw_probe_frames {
	struct tw_builder *builder;
	TW_VEC(struct tw_probe_frame) open;
	struct tw_map parked; // stacks that were left, by the stack pointer that will resume them
	struct tw_probe_event last;
	const void *last_image;
	uint32_t highest; // of the outermost calls since the last cut
	bool has_highest;
};

// The builder's clock must be at the event. `image` tells the files of probes apart.
void tw_probe_frames_step(struct tw_probe_frames *frames, const struct tw_probe_event *event,
			  uint32_t function, const void *image);
// Opens a gap inside the first `lasting` frames, and ends the others as cut. The first `certain`
// cannot have returned and been called again. The caller closes the gap's span.
void tw_probe_frames_open_gap(struct tw_probe_frames *frames, size_t lasting, size_t certain);
// The same for whole calls that were left out, which change nothing on the stack.
void tw_probe_frames_open_thinned(struct tw_probe_frames *frames);
// Opens a call that began in a gap, and is known by its exit.
void tw_probe_frames_add_found(struct tw_probe_frames *frames, const struct tw_probe_event *exit,
			       uint32_t function);
// Ends the frames from `depth` on as cut.
void tw_probe_frames_cut_to(struct tw_probe_frames *frames, size_t depth);
// Ends all open calls as cut, and forgets every stack.
void tw_probe_frames_cut(struct tw_probe_frames *frames);
void tw_probe_frames_free(struct tw_probe_frames *frames);
