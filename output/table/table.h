/* table.h: writes rows as aligned text, RFC 4180 CSV or JSON, escaping untrusted text.
 *
 * A row is one cell for each column, in order, and then tw_table_end_row. Rows stream: text is
 * aligned a few thousand rows at a time, so memory does not grow with their number. */
#pragma once

#include "base/units.h"
#include "output/table/grid.h"

enum tw_format { TW_FORMAT_TEXT, TW_FORMAT_CSV, TW_FORMAT_JSON };

// Where results go, and in which form.
struct tw_display {
	FILE *stream;
	enum tw_format format;
	bool colour;
	struct tw_short_names *names; // null for full names
	size_t width;                 // that rows with function names should fit; 0: any
};

// A row has a cell for every column. Cells of columns that the format does not have are dropped.
struct tw_column {
	const char *field; // its name in CSV and JSON; null for a column that only text has
	const char *title; // its heading in text; null for a column that text lacks
	enum tw_align align;
};

struct tw_table;

// The columns are copied. Text leaves out a column while all of its cells are empty.
bool tw_table_open(const struct tw_display *display, const struct tw_column *columns, size_t count,
		   enum tw_unit unit, struct tw_table **out, struct tw_error *err);
// Flushes the table. Without this, its last rows may never be written.
bool tw_table_finish(struct tw_table *table, struct tw_error *err);
// `ok` is the result of writing the rows. Flushes the table if that succeeded or ended with
// TW_STOPPED, and returns false if either step did.
bool tw_table_finish_after(struct tw_table *table, bool ok, struct tw_error *err);
// Writes the rows so far, and leaves the table open.
bool tw_table_flush(struct tw_table *table, struct tw_error *err);
void tw_table_destroy(struct tw_table **table);

// Makes JSON one object instead of an array. Call it before the only row.
void tw_table_single(struct tw_table *table);
// Ends the table after this many rows: tw_table_end_row then fails with TW_STOPPED. 0: no limit.
void tw_table_limit(struct tw_table *table, uint64_t rows);
// The titles of the columns that a narrow terminal can do without, in the order in which they are
// hidden. The list ends with a null, and is not copied.
void tw_table_spare_columns(struct tw_table *table, const char *const *titles);

// An unknown value: empty, or JSON's null.
void tw_table_null(struct tw_table *table);
// Returns `known`. If it is false, this writes a null cell in place of the caller's.
static inline bool tw_table_known(struct tw_table *table, bool known)
{
	if (!known)
		tw_table_null(table);
	return known;
}
// A null pointer is an unknown value.
void tw_table_text(struct tw_table *table, const char *text);
// Much faster, for text that stays unchanged at its address until the table is destroyed.
void tw_table_name(struct tw_table *table, const char *text);
// A function's full name, which must last as for tw_table_name. Text shortens it.
void tw_table_function(struct tw_table *table, const char *name);
// The same, between two texts. It is for columns that only text has.
void tw_table_function_between(struct tw_table *table, const char *before, const char *name,
			       const char *after);
tw_printf(2) void tw_table_format(struct tw_table *table, const char *format, ...);
void tw_table_count(struct tw_table *table, uint64_t count); // text groups its digits
void tw_table_id(struct tw_table *table, uint64_t id);       // such as a tid or a line
void tw_table_address(struct tw_table *table, uint64_t address);
void tw_table_time(struct tw_table *table, tw_time time); // may be negative
// For columns that only text has: a value between `mark`, which is one character or none, and a
// `suffix` of up to eight ASCII characters.
void tw_table_marked_count(struct tw_table *table, const char *mark, uint64_t count,
			   const char *suffix);
void tw_table_marked_time(struct tw_table *table, const char *mark, tw_time time);
// If `partial`, the value is a lower bound, and text puts "≥" before it.
void tw_table_count_at_least(struct tw_table *table, uint64_t count, bool partial);
void tw_table_time_at_least(struct tw_table *table, tw_time time, bool partial);
struct tw_shown tw_show_bound(struct tw_shown value, bool partial);
void tw_table_bool(struct tw_table *table, bool value);
// NaN and the infinities are unknown values.
void tw_table_real(struct tw_table *table, double value, int decimals);
// A ratio of 0.5 is 50.0% in text, and 50.000 in CSV and JSON.
void tw_table_percent(struct tw_table *table, double ratio);
// The table's unit, as a cell.
void tw_table_unit(struct tw_table *table);

// The formatted bytes of adjacent cells that recur in many rows. A zeroed cache is
// empty, and stays empty if the cells do not fit.
struct tw_cell_cache {
	uint16_t len, cells;
	char text[224];
};

// Writes the cached cells. If it returns false, write them and then call tw_table_cache_cells.
bool tw_table_replay_cells(struct tw_table *table, const struct tw_cell_cache *cache);
void tw_table_cache_cells(struct tw_table *table, struct tw_cell_cache *cache);

// Fails with TW_STOPPED at the limit and when the reader has closed its pipe.
bool tw_table_end_row(struct tw_table *table, struct tw_error *err);

// These two affect only text. A style holds until it is changed or the row ends.
void tw_table_style(struct tw_table *table, enum tw_style style);
// A line of its own between two rows, which takes no part in their alignment.
tw_printf(3) void tw_table_line(struct tw_table *table, enum tw_style style, const char *format,
				...);

// Writes one line of text outside any table. Its arguments may be untrusted.
tw_printf(3) void tw_display_line(const struct tw_display *display, enum tw_style style,
				  const char *format, ...);
