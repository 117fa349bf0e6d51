/* grid.h: buffers a table's rows in text format until their columns can be aligned.
 *
 * Invariant: a column never gets narrower from one flush to the next, except to fit a terminal. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "image/symbols/short_names.h"

enum tw_align { TW_ALIGN_RIGHT, TW_ALIGN_LEFT };
enum tw_style { TW_STYLE_PLAIN, TW_STYLE_BOLD, TW_STYLE_DIM, TW_STYLE_BAD, TW_STYLE_GOOD };

// Text is copied in blocks of this size, so buffers have this much room to spare.
#define TW_GRID_BLOCK 32

// Its text follows that of the cell before it.
struct tw_grid_cell {
	uint32_t len;
	uint16_t width; // in terminal columns, up to more than any terminal has
	uint8_t style;  // enum tw_style
	bool whole_line;
};

// A function's name in a cell, which may be cut to fit a terminal.
struct tw_grid_name {
	size_t cell;
	const char *full;
	uint32_t start, end; // where in the cell it is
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
	struct tw_buffer text;             // `failed` tells of any failure in the grid
	size_t titled_width;               // of all columns, when their titles were last written
	TW_VEC(struct tw_grid_name) named; // by cell; only if there is a `max_width`
	struct tw_shown_name *recent;      // a direct-mapped cache
};

// Appends a cell, or a line that spans all columns. Copies the text, escaping control characters.
void tw_grid_add(struct tw_grid *grid, enum tw_style style, const char *text, bool whole_line);
// For text that needs no escapes: gives room for `len` bytes of a cell, or null after a failure.
static inline char *tw_grid_begin_cell(struct tw_grid *grid, size_t len)
{
	struct tw_buffer *text = &grid->text;
	if (text->cap - text->len < len + TW_GRID_BLOCK &&
	    !tw_buffer_room(text, len + TW_GRID_BLOCK))
		return NULL;
	return (char *)text->data + text->len;
}

static inline void tw_grid_end_cell(struct tw_grid *grid, enum tw_style style, size_t len,
				    size_t width)
{
	grid->text.len += len;
	if (!tw_vec_push(&grid->cells, (struct tw_grid_cell){ len, width, style, false }))
		grid->text.failed = true;
}

// Appends a cell that has a function's short name between two texts. `name` is the full one, and
// must stay unchanged at its address until the grid is freed.
void tw_grid_add_function(struct tw_grid *grid, enum tw_style style, const char *before,
			  const char *name, const char *after);
// Packs the last `count` cells into `out`, to be added again later. Returns the bytes used, or 0 if
// they do not fit or depend on their row. `text_start` is where their text begins.
size_t tw_grid_save_cells(const struct tw_grid *grid, size_t count, size_t text_start, char *out,
			  size_t room);
// `saved` must have TW_GRID_BLOCK readable bytes after its `len`.
void tw_grid_add_saved(struct tw_grid *grid, const char *saved, size_t len);
// Moves the rows to `out`, with new titles if the columns have moved. No row may be incomplete.
void tw_grid_flush(struct tw_grid *grid, struct tw_buffer *out);
void tw_grid_free(struct tw_grid *grid);
