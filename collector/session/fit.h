/* fit.h: cuts a capture down to the room that --max-size leaves it. */
#pragma once

#include "collector/session/capture.h"

// Cuts the capture down to `bytes`, and counts the loss. Thread `first` gets all the room that it
// can use, and the others share the rest equally.
void tw_capture_fit(struct tw_capture *capture, const struct tw_time_conv *conv, uint64_t bytes,
		    int32_t first, enum tw_keep keep);
// The room that a part needs to keep everything from a perf time on.
uint64_t tw_capture_part_bytes_since(const struct tw_capture_part *part,
				     const struct tw_time_conv *conv, uint64_t time);
