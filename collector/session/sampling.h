/* sampling.h: the options that bear on what is asked of the kernel beside the trace. */
#pragma once

#include "base/vec.h"

struct tw_sampling_options {
	TW_VEC(const char *) events; // NAME[/PERIOD]
	bool on_cpu, no_tracepoints;
};
