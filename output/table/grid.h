/* grid.h: buffers a table's rows in text format until their columns can be aligned.
 *
 * Invariant: a column never gets narrower from one flush to the next. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

enum tw_align { TW_ALIGN_RIGHT, TW_ALIGN_LEFT };
enum tw_style { TW_STYLE_PLAIN, TW_STYLE_BOLD, TW_STYLE_DIM, TW_STYLE_BAD, TW_STYLE_GOOD };

struct tw_grid_cell {
	size_t offset, len; // in the grid's text
	size_t width;       // in terminal columns
	enum tw_style style;
	bool whole_line;
};

struct tw_grid_column {
	const char *title;
	enum tw_align align;
	size_t width; // 0 while all of its cells are empty
};

// Fill in `colour` and `columns`; the rest starts zeroed.
struct tw_grid {
	bool colour;
	TW_VEC(struct tw_grid_column) columns;
	TW_VEC(struct tw_grid_cell) cells;
	struct tw_buffer text; // `failed` tells of any failure in the grid
	size_t titled_width;   // of all columns, when their titles were last written
};

// Appends a cell, or a line that spans all columns. Copies the text, escaping control characters.
void tw_grid_add(struct tw_grid *grid, enum tw_style style, const char *text, bool whole_line);
// Moves the rows to `out`, with new titles if the columns have moved. No row may be incomplete.
void tw_grid_flush(struct tw_grid *grid, struct tw_buffer *out);
void tw_grid_free(struct tw_grid *grid);
