/* event_cells.h: the columns that `calls` and `report` have for what the kernel reported. */
#pragma once

#include "base/buffer.h"
#include "output/commands/query.h"

// How many tw_event_columns can add.
#define TW_EVENT_COLUMNS (TW_MAX_SAMPLED + 2)

// Writes the columns `off_cpu`, `page_faults`, `detail` if it is wanted, and one for each --event.
// Returns their number.
size_t tw_event_columns(const struct tw_query *query, bool with_detail, struct tw_column *out);

struct tw_event_cells {
	const struct tw_event_counts *counts;
	const char *detail; // null if there is no such column
	bool knows_off_cpu, knows_samples;
	bool partial; // they are lower bounds
};

// Text leaves zeros out, and so the columns that have nothing else.
void tw_event_cells(const struct tw_query *query, struct tw_table *table,
		    const struct tw_event_cells *cells);
