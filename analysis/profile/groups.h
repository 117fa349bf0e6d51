/* groups.h: the flat profile: spans summed by function, image, source file or thread, and sorted.
 *
 * A group's total is the time in which any of its functions was on the stack. */
#pragma once

#include "decoder/cost.h"
#include "decoder/timeline/timeline.h"

enum tw_grouping { TW_BY_FUNCTION, TW_BY_IMAGE, TW_BY_FILE, TW_BY_THREAD };

// Numbers are largest first.
enum tw_group_order {
	TW_GROUPS_BY_SELF,
	TW_GROUPS_BY_TOTAL,
	TW_GROUPS_BY_CALLS,
	TW_GROUPS_BY_INSTRUCTIONS,
	TW_GROUPS_BY_NAME
};

struct tw_group_options {
	enum tw_grouping grouping;
	enum tw_group_order order;
	bool with_events; // which takes longer, if the recording has any
};

struct tw_group {
	const char *name;               // lives as long as the timeline
	uint32_t function;              // the first one seen in it
	const struct tw_thread *thread; // likewise; null when grouped by function, or in a summary
	struct tw_cost cost;
	struct tw_event_counts events; // as in event_sums.h
	bool knows_off_cpu;
	bool partial;                   // its counts and sums are lower bounds
	double self_share, total_share; // of the self time of all groups; NaN if that is 0
	tw_time mean;                   // duration of the spans that are not cut, if there are any
};

typedef TW_VEC(struct tw_group) tw_groups;

// A pseudo-function such as [kernel] is a group of its own, unless spans are grouped by thread,
// which those of a summary cannot be.
bool tw_groups_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		     const struct tw_group_options *options, tw_time min_total, tw_groups *out,
		     struct tw_error *err);

// Orders functions by name, image and address, so that no output depends on their numbers.
int tw_function_compare(struct tw_functions *functions, uint32_t a, uint32_t b);
