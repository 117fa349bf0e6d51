#include "recording/format/timing.h"

const char *tw_timing_name(enum tw_timing timing)
{
	static const char *const names[TW_TIMINGS] = { "precise", "balanced", "light" };
	return names[timing];
}

enum tw_timing tw_pt_timing(const struct tw_pt_setup *setup)
{
	if (!setup->cyc)
		return TW_TIMING_LIGHT;
	return setup->noretcomp ? TW_TIMING_PRECISE : TW_TIMING_BALANCED;
}
