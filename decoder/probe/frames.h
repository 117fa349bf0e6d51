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
};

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
// Ends all open calls as cut, and forgets every stack.
void tw_probe_frames_cut(struct tw_probe_frames *frames);
void tw_probe_frames_free(struct tw_probe_frames *frames);
