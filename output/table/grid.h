/* grid.h: holds rows of text until their columns can be aligned. It is the text half of table.h.
 *
 * Invariant: a column never gets narrower from one flush to the next. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "output/table/table.h"

struct tw_grid_cell {
	size_t offset, len; // in the grid's text
	size_t width;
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

// Each copies the text, and makes it harmless.
void tw_grid_cell(struct tw_grid *grid, enum tw_style style, const char *text);
void tw_grid_line(struct tw_grid *grid, enum tw_style style, const char *text);
// Moves the rows, which must be whole, to `out`.
void tw_grid_flush(struct tw_grid *grid, struct tw_buffer *out);
void tw_grid_free(struct tw_grid *grid);
