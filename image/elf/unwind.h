/* unwind.h: what an image's unwind and exception tables say about its code. */
#pragma once

#include "image/types.h"

// Whether the unwinder can enter a function here, to catch an exception or to clean up.
bool tw_image_is_landing_pad(struct tw_image *image, uint64_t address);
// All of them, sorted.
const uint64_t *tw_image_landing_pads(struct tw_image *image, size_t *count);
// The landing pad for an exception thrown through the call that returns to `return_address`, or 0.
uint64_t tw_image_landing_pad_for(struct tw_image *image, uint64_t return_address);

// Whether this is a signal trampoline: .eh_frame marks a signal frame, or the code is the
// rt_sigreturn system call.
bool tw_image_is_signal_return(struct tw_image *image, uint64_t address);
// Whether INT3s come just before the address, as between functions.
bool tw_image_follows_padding(const struct tw_image *image, uint64_t address);

// The distance from the stack pointer to the CFA before the instruction at an address: 8 at a
// function's entry, at its return and at a tail call. Negative if there is no unwind information,
// or the CFA is not based on the stack pointer.
enum { TW_FRAME_UNKNOWN = -1, TW_FRAME_NOT_BY_SP = -2 };
int64_t tw_image_frame_size(struct tw_image *image, uint64_t address);
