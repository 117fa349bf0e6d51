/* extent.h: which work the total of a recording stands for, and so whether two can be compared. */
#pragma once

#include "decoder/timeline/timeline.h"

// From TW_EXTENT_WRAPPED on, how much a total holds was not decided by the program.
enum tw_extent_kind {
	TW_EXTENT_RUN,     // the run, up to its exit
	TW_EXTENT_REGIONS, // some regions, and nothing else
	TW_EXTENT_TO_MARK, // the run, up to some hit of a marker or of --trigger-entry
	TW_EXTENT_WRAPPED, // as much as a ring buffer holds
	TW_EXTENT_HISTORY, // whatever came before some calls of a trigger
	TW_EXTENT_STOPPED, // the run, up to a timer, a signal or a crash
	TW_EXTENT_WINDOW,  // a part that the filter cuts out
};

struct tw_extent {
	enum tw_extent_kind kind;
	size_t snapshots; // that the filter selects
};

// This decodes nothing.
struct tw_extent tw_extent_of(const struct tw_timeline *timeline, const struct tw_filter *filter);
// Whether two totals are of equal work. Those of regions are, once divided by their numbers.
bool tw_extents_match(struct tw_extent old, struct tw_extent new);
