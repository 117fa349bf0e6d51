/* grid.h: buffers a table's rows in text format until their columns can be aligned.
 *
 * Invariant: a column never gets narrower from one flush to the next, except to fit a terminal. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "image/symbols/short_names.h"

enum tw_align { TW_ALIGN_RIGHT, TW_ALIGN_LEFT };
enum tw_style { TW_STYLE_PLAIN, TW_STYLE_BOLD, TW_STYLE_DIM, TW_STYLE_BAD, TW_STYLE_GOOD };

struct tw_grid_cell {
	size_t offset, len; // in the grid's text
	size_t width;       // in terminal columns
	enum tw_style style;
	bool whole_line;
	const char *name;            // the full name of a function that it shows, or null
	size_t name_start, name_end; // where in the cell that is
};

struct tw_grid_column {
	const char *title;
	enum tw_align align;
	size_t width; // 0 while all of its cells are empty
	bool has_names, hidden;
};

// Fill in the fields up to `columns`; the rest starts zeroed.
struct tw_grid {
	bool colour;
	struct tw_short_names *names; // null for full names
	size_t max_width;             // of a row; 0: no limit
	const char *const *spare;     // see tw_table_spare_columns
	TW_VEC(struct tw_grid_column) columns;
	TW_VEC(struct tw_grid_cell) cells;
	struct tw_buffer text; // `failed` tells of any failure in the grid
	size_t titled_width;   // of all columns, when their titles were last written
};

// Appends a cell, or a line that spans all columns. Copies the text, escaping control characters.
void tw_grid_add(struct tw_grid *grid, enum tw_style style, const char *text, bool whole_line);
// Appends a cell that has a function's short name between two texts. `name` is the full one, and
// must last until the flush.
void tw_grid_add_function(struct tw_grid *grid, enum tw_style style, const char *before,
			  const char *name, const char *after);
// Moves the rows to `out`, with new titles if the columns have moved. No row may be incomplete.
void tw_grid_flush(struct tw_grid *grid, struct tw_buffer *out);
void tw_grid_free(struct tw_grid *grid);
