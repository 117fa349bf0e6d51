/* unwind.h: what an image's unwind and exception tables say about its code. */
#pragma once

#include "image/image.h"

// Whether the unwinder can enter a function here, to catch an exception or to clean up.
bool tw_image_is_landing_pad(struct tw_image *image, uint64_t address);
// All of them, sorted.
const uint64_t *tw_image_landing_pads(struct tw_image *image, size_t *count);
// Where an exception that leaves the call which returns to `return_address` lands; 0 for nowhere.
uint64_t tw_image_landing_pad_for(struct tw_image *image, uint64_t return_address);

// Whether a signal handler returns here: the tables mark a signal frame, or the code is the
// rt_sigreturn system call.
bool tw_image_is_signal_return(struct tw_image *image, uint64_t address);

// The bytes of stack in use before the instruction at an address, return address included: 8 at a
// function's entry, at its return and at a tail call. Else one of these.
enum { TW_FRAME_UNKNOWN = -1, TW_FRAME_NOT_BY_SP = -2 };
int64_t tw_image_frame_size(struct tw_image *image, uint64_t address);
