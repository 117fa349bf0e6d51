/* event_cells.h: the columns that the text of `calls` and `report` has for what the kernel
 * reported. */
#pragma once

#include "output/commands/query.h"

// How many tw_event_columns can add.
#define TW_EVENT_COLUMNS (TW_MAX_SAMPLED + 1)

// Writes the columns for time off the CPU, page faults and each --event. Returns their number.
size_t tw_event_columns(const struct tw_query *query, struct tw_column *out);

// Leaves zeros out, and so the columns that have nothing else. `partial` marks lower bounds.
void tw_event_cells(const struct tw_query *query, struct tw_table *table,
		    const struct tw_event_counts *counts, bool partial);
