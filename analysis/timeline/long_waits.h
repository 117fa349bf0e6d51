/* long_waits.h: picks the times off the CPU that matter most among spans in order of entry, so that
 * only their wakers need be looked for. Those in a trigger call come first, and then the longest.
 */
#pragma once

#include "analysis/explain/other_thread.h"
#include "analysis/profile/ancestry.h"

struct tw_long_wait {
	uint64_t index; // of its span, as the caller numbers them
	const struct tw_track *track;
	const struct tw_interval *interval;
	bool in_trigger;
	uint32_t frames[TW_THREAD_FRAMES]; // its callers in user space, innermost first
	uint32_t frame_count;
};

// Set the first two fields, and zero the rest. Free `list`.
struct tw_long_waits {
	const struct tw_functions *functions;
	size_t room;
	TW_VEC(struct tw_long_wait) list; // the most important first
};

// Offers a wait without its frames, which are taken from `callers`. False when memory runs out.
bool tw_long_waits_offer(struct tw_long_waits *waits, struct tw_long_wait wait,
			 const tw_ancestry *callers);
bool tw_long_wait_find_other(struct tw_timeline *timeline, const struct tw_long_wait *wait,
			     struct tw_other_thread *out, struct tw_error *err);
