/* comparability.h: checks that two recordings were measured in the same way, so that a difference
 * between them comes from the program. */
#pragma once

#include "decoder/timeline/timeline.h"
#include "recording/format/timing.h"

enum tw_mismatch {
	TW_MISMATCH_NONE,
	TW_MISMATCH_SOURCE,
	TW_MISMATCH_CLOCK,  // only one has real time
	TW_MISMATCH_TIMING, // their --timing differs
	TW_MISMATCH_PROBE,  // only one has a probe on some function
	TW_MISMATCH_IMAGES, // their probes are in different numbers of images
};

struct tw_comparability {
	enum tw_mismatch mismatch;
	enum tw_timing old_timing, new_timing; // for TW_MISMATCH_TIMING
	const char *function;                  // for TW_MISMATCH_PROBE
};

// `out` must start zeroed. False when memory runs out.
bool tw_comparability_check(const struct tw_timeline *old, const struct tw_timeline *new,
			    struct tw_comparability *out);
