/* table.h: writes rows as aligned text, RFC 4180 CSV or JSON, with untrusted names kept inert.
 *
 * A row is one cell for each column, in order, and then tw_table_end_row. Rows stream: text is
 * aligned a few thousand rows at a time, so memory does not grow with their number. */
#pragma once

#include "base/units.h"

#include <stddef.h>

enum tw_format { TW_FORMAT_TEXT, TW_FORMAT_CSV, TW_FORMAT_JSON };

// Where results go, and in which form.
struct tw_display {
	FILE *stream;
	enum tw_format format;
	bool colour;
};

enum tw_align { TW_ALIGN_RIGHT, TW_ALIGN_LEFT };

// The cell of a column that the format lacks is still given, and is dropped.
struct tw_column {
	const char *field; // its name in CSV and JSON; null for a column that only text has
	const char *title; // its heading in text; null for a column that text lacks
	enum tw_align align;
};

enum tw_style { TW_STYLE_PLAIN, TW_STYLE_BOLD, TW_STYLE_DIM, TW_STYLE_BAD, TW_STYLE_GOOD };

struct tw_table;

// The columns are copied. Text leaves out a column while all of its cells are empty.
bool tw_table_open(const struct tw_display *display, const struct tw_column *columns, size_t count,
		   enum tw_unit unit, struct tw_table **out, struct tw_error *err);
// Writes what is left. A table that is destroyed unfinished may lack its last rows.
bool tw_table_finish(struct tw_table *table, struct tw_error *err);
// The same, after work on the rows that returned `ok` and may have been stopped. Passes that on.
bool tw_table_finish_after(struct tw_table *table, bool ok, struct tw_error *err);
void tw_table_destroy(struct tw_table **table);

// Makes JSON one object instead of an array. Call it before the only row.
void tw_table_single(struct tw_table *table);
// Ends the table after this many rows: tw_table_end_row then fails with TW_STOPPED. 0: no limit.
void tw_table_limit(struct tw_table *table, uint64_t rows);

void tw_table_null(struct tw_table *table);
// Null is an unknown value.
void tw_table_text(struct tw_table *table, const char *text);
// Much faster, for text that stays unchanged at its address until the table is destroyed.
void tw_table_name(struct tw_table *table, const char *text);
tw_printf(2) void tw_table_format(struct tw_table *table, const char *format, ...);
void tw_table_count(struct tw_table *table, uint64_t count); // text groups its digits
void tw_table_id(struct tw_table *table, uint64_t id);       // such as a tid or a line
void tw_table_address(struct tw_table *table, uint64_t address);
void tw_table_time(struct tw_table *table, tw_time time); // may be negative
// NaN and the infinities are unknown values.
void tw_table_real(struct tw_table *table, double value, int decimals);
// A ratio of 0.5 is 50.0% in text, and 50.000 for programs.
void tw_table_percent(struct tw_table *table, double ratio);
// The table's unit, as a cell.
void tw_table_unit(struct tw_table *table);

// Neighbouring cells that recur in many rows of CSV or JSON, kept as they were written. A zeroed
// phrase is empty, and one that would be too long stays so.
struct tw_phrase {
	uint16_t len, cells;
	char text[224];
};

// Writes the phrase. If it is empty this gives false: write the cells, then keep them in it.
bool tw_table_repeat(struct tw_table *table, const struct tw_phrase *phrase);
void tw_table_keep(struct tw_table *table, struct tw_phrase *phrase);

// Fails with TW_STOPPED at the limit and when the reader has closed its pipe.
bool tw_table_end_row(struct tw_table *table, struct tw_error *err);

// The rest only affect text. A style holds until it is changed or the row ends.
void tw_table_style(struct tw_table *table, enum tw_style style);
// A line of its own between two rows, which takes no part in their alignment.
tw_printf(3) void tw_table_line(struct tw_table *table, enum tw_style style, const char *format,
				...);

// Writes one line of text outside any table. Its arguments may be untrusted.
tw_printf(3) void tw_display_line(const struct tw_display *display, enum tw_style style,
				  const char *format, ...);
