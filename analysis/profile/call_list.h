/* call_list.h: a cursor over the calls that are shallow and long enough, by start or by size.
 *
 * By start, calls stream. In any other order all are read first, in memory that `limit` bounds. */
#pragma once

#include "analysis/profile/ancestry.h"
#include "decoder/timeline/spans.h"

// All but the first are largest first.
enum tw_call_order {
	TW_CALLS_BY_START,
	TW_CALLS_BY_DURATION,
	TW_CALLS_BY_SELF,
	TW_CALLS_BY_INSTRUCTIONS
};

struct tw_listed_call {
	const struct tw_track *track;
	const struct tw_span *span;
	uint32_t level; // its depth below the outermost calls listed; 0 when sorted
};

struct tw_ranked_call {
	struct tw_span span;
	const struct tw_track *track;
	uint64_t key, sequence;
};

// Set the first group of fields, and zero the rest.
struct tw_call_list {
	struct tw_timeline *timeline;
	const struct tw_filter *filter;
	enum tw_call_order order;
	uint32_t max_level;
	tw_time min_duration;
	uint64_t limit; // the caller will read no more than this; 0: no limit
	// List only the trigger calls and their callees. It is cleared if there are none, or if the
	// filter already selects calls or a time range.
	bool only_triggers;
	struct tw_error *err;

	bool failed;
	uint64_t count; // of the calls found so far
	struct tw_listed_call call;
	struct tw_span_cursor spans;
	tw_ancestry open;
	TW_VEC(struct tw_ranked_call) ranked;
	size_t next_ranked;
};

void tw_call_list_open(struct tw_call_list *list);
// Null at the end, or after a failure. The call is valid until the next one is read.
const struct tw_listed_call *tw_call_list_next(struct tw_call_list *list);
// In place of that, reads up to `count` calls of one track, which `call` then names, and returns
// how many. It does not tell their levels.
size_t tw_call_list_next_batch(struct tw_call_list *list, size_t count, const struct tw_span **out);
void tw_call_list_close(struct tw_call_list *list);
