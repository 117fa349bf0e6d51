/* cursor.h: reads any table's rows in batches. */
#pragma once

#include "analysis/rows/fields.h"

const struct tw_fields *tw_library_cursor_fields(const struct tickwise_cursor *cursor);

struct tw_row_batch {
	const void *rows; // they last until the next batch
	size_t len, row_size;
};

// Reads up to `count` rows, and at most TW_ROW_BATCH. There are none only at the end.
bool tw_library_cursor_next_batch(struct tickwise_cursor *cursor, size_t count,
				  struct tw_row_batch *out, struct tw_error *err);
// Makes every later read fail, because rows have been lost.
void tw_library_cursor_break(struct tickwise_cursor *cursor, const struct tw_error *err);
// Says that the caller is about to store all rows that are left, or that it has done so.
void tw_library_cursor_keep_all(struct tickwise_cursor *cursor, bool keeps_all);
