/* coverage.h: describes a trace's clock, coverage and gaps in words. */
#pragma once

#include "analysis/profile/coverage.h"
#include "base/buffer.h"

// "the last 8 ms of 184 s"
void tw_coverage_describe(const struct tw_coverage *coverage, enum tw_unit unit,
			  struct tw_buffer *out);
// "CPU cycles"
const char *tw_clock_description(const struct tw_timeline *timeline);
const char *tw_setup_clock_description(const struct tw_setup *setup, enum tw_unit unit);
// "3 gaps (2 overflow, 1 missing image); not found: libz.so"
void tw_gaps_describe(const struct tw_totals *totals, const tw_objects *missing,
		      struct tw_buffer *out);
