/* calls.h: makes the rows of `calls` from a list of them. */
#pragma once

#include "analysis/profile/call_list.h"
#include "analysis/rows/fields.h"
#include "base/map.h"

#define TW_CALL_FLAG_SETS (1 << TW_SPAN_PUBLIC_FLAGS)
#define TW_CALL_PLAIN_FIELDS 17 // those before `off_cpu`

void tw_call_fields(const struct tw_timeline *timeline, struct tw_fields *out);

// Set `list`, and zero the rest. The text of its rows lasts until it is freed.
struct tw_call_rows {
	struct tw_call_list *list;

	const struct tw_track *track;
	struct tickwise_call_row blank; // of the track, with the events of a call that has none
	struct tw_event_finder finder;
	struct tw_event_fields no_events;
	TW_VEC(struct tw_function_fields) functions; // by number; the name is null until it is met
	struct tw_map details;                       // a text's hash to a copy of it
	char flag_names[TW_CALL_FLAG_SETS][TW_SPAN_FLAGS_TEXT];
};

// Fills in up to `count` rows of one track. Each may point into its own element of `events`.
// Returns 0 at the end, and after a failure, which the list tells of.
size_t tw_call_rows_read(struct tw_call_rows *rows, struct tickwise_call_row *out,
			 struct tw_event_fields *events, size_t count);
void tw_call_rows_free(struct tw_call_rows *rows);

// Such rows of one track agree in all fields from `off_cpu` on.
static inline bool tw_call_row_is_quiet(const struct tw_call_rows *rows,
					const struct tickwise_call_row *row)
{
	return row->events == rows->blank.events;
}
