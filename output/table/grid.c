/* grid.c: buffers a table's rows in text format until their columns can be aligned. */
#include "output/table/grid.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <string.h>

#define COLUMN_GAP 2
// A longer cell, such as the name of a C++ template, pushes only its own row out of line.
#define MAX_COLUMN_WIDTH 60

static bool is_printable_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

void tw_grid_add(struct tw_grid *grid, enum tw_style style, const char *text, bool whole_line)
{
	struct tw_grid_cell cell = { grid->text.len, .style = style, .whole_line = whole_line };
	bool ascii = is_printable_ascii(text);
	tw_cleanup(tw_free) char *escaped = ascii ? NULL : tw_text_printable(text);
	grid->text.failed |= !ascii && !escaped;
	cell.len = strlen(escaped ? escaped : text);
	cell.width = ascii ? cell.len : tw_text_print(NULL, text);
	tw_buffer_add(&grid->text, escaped ? escaped : text, cell.len);
	grid->text.failed |= !tw_vec_push(&grid->cells, cell);
}

// Widens the columns to fit the buffered cells. Returns a sum that changes when any column moves.
static size_t widen_columns(struct tw_grid *grid)
{
	size_t index = 0, total = 0;
	tw_vec_each(cell, &grid->cells) {
		if (cell->whole_line)
			continue;
		struct tw_grid_column *column = &grid->columns.items[index++ % grid->columns.len];
		if (cell->width) {
			size_t wanted = TW_MIN(cell->width, MAX_COLUMN_WIDTH);
			wanted = TW_MAX(wanted, tw_text_print(NULL, column->title));
			column->width = TW_MAX(column->width, wanted);
		}
	}
	// The last column moves no other.
	tw_vec_each(column, &grid->columns)
		total += column == tw_vec_last(&grid->columns) ? column->width > 0 : column->width;
	return total;
}

static void put_styled(const struct tw_grid *grid, const struct tw_grid_cell *cell,
		       const char *text, struct tw_buffer *out)
{
	static const char *const escapes[] = { [TW_STYLE_BOLD] = "\033[1m",
					       [TW_STYLE_DIM] = "\033[2m",
					       [TW_STYLE_BAD] = "\033[31m",
					       [TW_STYLE_GOOD] = "\033[32m" };
	if (!cell->len)
		return;
	const char *escape = grid->colour ? escapes[cell->style] : NULL;
	if (escape)
		tw_buffer_add(out, escape, strlen(escape));
	tw_buffer_add(out, text + cell->offset, cell->len);
	if (escape)
		tw_buffer_add(out, "\033[0m", 4);
}

// Padding stays `pending` until more text follows it, so that no line ends in spaces.
static void put_cell(const struct tw_grid *grid, const struct tw_grid_column *column,
		     const struct tw_grid_cell *cell, const char *text, size_t *pending,
		     struct tw_buffer *out)
{
	if (!column->width)
		return;
	size_t padding = column->width - TW_MIN(cell->width, column->width);
	if (!cell->len) {
		*pending += padding + COLUMN_GAP;
		return;
	}
	size_t before = *pending + (column->align == TW_ALIGN_RIGHT ? padding : 0);
	uint8_t *room = before ? tw_buffer_room(out, before) : NULL;
	if (room) {
		memset(room, ' ', before);
		out->len += before;
	}
	put_styled(grid, cell, text, out);
	*pending = COLUMN_GAP + (column->align == TW_ALIGN_LEFT ? padding : 0);
}

static void put_titles(const struct tw_grid *grid, struct tw_buffer *out)
{
	size_t pending = 0, start = out->len;
	tw_vec_each(column, &grid->columns) {
		struct tw_grid_cell title = { .len = strlen(column->title),
					      .width = tw_text_print(NULL, column->title),
					      .style = TW_STYLE_BOLD };
		put_cell(grid, column, &title, column->title, &pending, out);
	}
	if (out->len > start)
		tw_buffer_add(out, "\n", 1);
}

void tw_grid_flush(struct tw_grid *grid, struct tw_buffer *out)
{
	out->failed |= grid->text.failed;
	if (out->failed)
		return;
	const char *text = (const char *)grid->text.data;
	size_t width = widen_columns(grid);
	for (size_t at = 0; at < grid->cells.len; tw_buffer_add(out, "\n", 1)) {
		if (grid->cells.items[at].whole_line) {
			put_styled(grid, &grid->cells.items[at++], text, out);
			continue;
		}
		if (width != grid->titled_width)
			put_titles(grid, out);
		grid->titled_width = width;
		size_t pending = 0;
		tw_vec_each(column, &grid->columns)
			put_cell(grid, column, &grid->cells.items[at++], text, &pending, out);
	}
	grid->cells.len = grid->text.len = 0;
}

void tw_grid_free(struct tw_grid *grid)
{
	tw_vec_free(&grid->columns);
	tw_vec_free(&grid->cells);
	tw_buffer_free(&grid->text);
}
