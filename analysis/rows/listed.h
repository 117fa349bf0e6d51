/* listed.h: makes the rows of the tables that are short enough to keep whole: `report`, `snapshots`
 * and the threads. */
#pragma once

#include "analysis/profile/groups.h"
#include "analysis/profile/snapshots.h"
#include "analysis/rows/fields.h"

// A zeroed one is empty.
struct tw_row_list {
	struct tw_fields fields;
	void *rows;
	size_t len, row_size;
	void *storage; // that the rows point into
};

static inline const void *tw_row_at(const struct tw_row_list *list, size_t index)
{
	return (const char *)list->rows + index * list->row_size;
}

void tw_row_list_free(struct tw_row_list *list);

bool tw_report_rows(struct tw_timeline *timeline, const struct tw_filter *filter,
		    struct tw_group_options options, tw_time min_total, struct tw_row_list *out,
		    struct tw_error *err);
bool tw_snapshot_rows(struct tw_timeline *timeline, const struct tw_filter *filter,
		      enum tw_snapshot_order order, tw_time min_duration, struct tw_row_list *out,
		      struct tw_error *err);
bool tw_thread_rows(const struct tw_timeline *timeline, const struct tw_filter *filter,
		    struct tw_row_list *out, struct tw_error *err);
