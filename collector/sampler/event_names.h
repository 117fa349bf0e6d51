/* event_names.h: turns the NAME[/PERIOD] of --event into a perf event. */
#pragma once

#include "base/error.h"
#include "recording/format/sampling.h"

#include <linux/perf_event.h>

// Sets the attr's type, configs, period and privilege levels, and leaves the rest zero.
bool tw_event_parse(const char *text, struct tw_sampled_event *event, struct perf_event_attr *attr,
		    struct tw_error *err);
