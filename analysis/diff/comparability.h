/* comparability.h: whether two recordings were measured alike, so that a difference is the
 * program's. */
#pragma once

#include "base/buffer.h"
#include "decoder/timeline/timeline.h"

// Leaves `reason` empty if they were.
bool tw_fairness_check(const struct tw_timeline *old, const struct tw_timeline *new,
		       struct tw_buffer *reason, struct tw_error *err);
