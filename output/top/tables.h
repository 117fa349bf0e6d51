/* tables.h: writes what `top` shows as lines and tables, for a pipe or for the screen. */
#pragma once

#include "analysis/live/activity.h"
#include "output/table/table.h"

// What is being watched.
struct tw_top_subject {
	struct tw_setup setup;
	double max_overhead; // a fraction
};

// Lines that say what was measured, over which time, and what is missing.
void tw_top_heading(const struct tw_display *display, const struct tw_top_subject *subject,
		    const struct tw_activity *activity);

// Text marks the title of the column that `order` sorts by; TW_ACTIVITY_ORDERS marks none.
bool tw_top_table_open(const struct tw_display *display, enum tw_unit unit,
		       enum tw_activity_order order, struct tw_table **out, struct tw_error *err);
bool tw_top_table_row(const struct tw_display *display, struct tw_table *table,
		      const struct tw_activity *activity, const struct tw_activity_row *row,
		      struct tw_error *err);

// A function's callers and its histogram, as text.
bool tw_top_details(const struct tw_display *display, const struct tw_activity *activity,
		    const struct tw_activity_row *row, struct tw_error *err);

// A table for each interval. In CSV and JSON they are one. Zero all but the first two fields.
struct tw_top_log {
	struct tw_display display;
	uint64_t limit; // of rows in each
	struct tw_table *table;
};

bool tw_top_log_add(struct tw_top_log *log, const struct tw_top_subject *subject,
		    const struct tw_activity *activity, struct tw_error *err);
// Also frees it.
bool tw_top_log_finish(struct tw_top_log *log, struct tw_error *err);
