/* timing.h: the settings of --timing. A PT recording stores its setting as the event's config bits,
 * so perf's recordings have one too. */
#pragma once

#include "recording/format/metadata.h"

enum tw_timing {
	TW_TIMING_PRECISE,  // cycle counts, and no return compression
	TW_TIMING_BALANCED, // cycle counts, with return compression
	TW_TIMING_LIGHT,    // no cycle counts
	TW_TIMINGS,
};

const char *tw_timing_name(enum tw_timing timing);
// The setting that a trace was recorded with, which a CPU's limits can make another than was asked.
enum tw_timing tw_pt_timing(const struct tw_pt_setup *setup);
