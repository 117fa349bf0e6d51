/* rounding.h: rounds times to whole nanoseconds or instructions, for formats without fractions. */
#pragma once

#include "base/units.h"

// Rounds to the nearest. Apply it to a span's start and end, not its duration, so spans still nest.
static inline uint64_t tw_whole_units(tw_time time)
{
	return ((uint64_t)time + TW_TIME_SCALE / 2) / TW_TIME_SCALE;
}

// Adds `part` to `*sum`, and rounds it so that the rounded parts add up to the rounded sum.
static inline uint64_t tw_round_cumulative(tw_time *sum, tw_time part)
{
	uint64_t before = tw_whole_units(*sum);
	tw_time_add(sum, part);
	return tw_whole_units(*sum) - before;
}
