/* rows.h: prints the rows of `analysis/rows/` as CSV or JSON. */
#pragma once

#include "analysis/rows/listed.h"
#include "output/commands/query.h"

// Opens a table that has a column for each field.
bool tw_fields_table(const struct tw_query *query, const struct tw_fields *fields,
		     struct tw_table **out, struct tw_error *err);
// Writes the cells of the fields from `first` on.
void tw_field_cells(struct tw_table *table, const struct tw_fields *fields, size_t first,
		    const void *row);
bool tw_show_rows(const struct tw_query *query, const struct tw_row_list *list,
		  struct tw_error *err);
