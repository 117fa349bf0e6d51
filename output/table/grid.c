/* grid.c: buffers a table's rows in text format until their columns can be aligned. */
#include "output/table/grid.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <string.h>

// A longer cell, such as the name of a C++ template, pushes only its own row out of line.
#define MAX_COLUMN_WIDTH 60
// Spare columns are hidden until a column of names can be this wide.
#define COMFORTABLE_WIDTH 36
#define COLUMN_GAP 2

static bool is_printable_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

static void append(struct tw_grid *grid, struct tw_grid_cell *cell, const char *text)
{
	bool ascii = is_printable_ascii(text);
	tw_cleanup(tw_free) char *escaped = ascii ? NULL : tw_text_printable(text);
	grid->text.failed |= !ascii && !escaped;
	size_t len = strlen(escaped ? escaped : text);
	cell->len += len;
	cell->width += ascii ? len : tw_text_width(text);
	tw_buffer_add(&grid->text, escaped ? escaped : text, len);
}

void tw_grid_add(struct tw_grid *grid, enum tw_style style, const char *text, bool whole_line)
{
	struct tw_grid_cell cell = { grid->text.len, .style = style, .whole_line = whole_line };
	append(grid, &cell, text);
	grid->text.failed |= !tw_vec_push(&grid->cells, cell);
}

void tw_grid_add_function(struct tw_grid *grid, enum tw_style style, const char *before,
			  const char *name, const char *after)
{
	struct tw_grid_cell cell = { grid->text.len, .style = style, .name = name };
	append(grid, &cell, before);
	cell.name_start = cell.len;
	append(grid, &cell, tw_short_name(grid->names, name));
	cell.name_end = cell.len;
	append(grid, &cell, after);
	grid->text.failed |= !tw_vec_push(&grid->cells, cell);
}

static void widen_columns(struct tw_grid *grid)
{
	size_t index = 0;
	tw_vec_each(cell, &grid->cells) {
		if (cell->whole_line)
			continue;
		struct tw_grid_column *column = &grid->columns.items[index++ % grid->columns.len];
		column->has_names |= cell->name != NULL;
		if (cell->width && !column->hidden) {
			size_t wanted = TW_MIN(cell->width, MAX_COLUMN_WIDTH);
			wanted = TW_MAX(wanted, tw_text_width(column->title));
			column->width = TW_MAX(column->width, wanted);
		}
	}
}

// What is left for each column of names. `wanted` is what the widest one would take.
static size_t room_for_names(const struct tw_grid *grid, size_t *wanted)
{
	size_t taken = 0, count = 0;
	*wanted = 0;
	tw_vec_each(column, &grid->columns) {
		if (!column->width)
			continue;
		taken += COLUMN_GAP + (column->has_names ? 0 : column->width);
		count += column->has_names;
		*wanted = TW_MAX(*wanted, column->has_names ? column->width : 0);
	}
	size_t total = grid->max_width + COLUMN_GAP;
	return count ? (total - TW_MIN(taken, total)) / count : SIZE_MAX;
}

static size_t hide_spare_columns(struct tw_grid *grid)
{
	size_t wanted, room = room_for_names(grid, &wanted);
	for (const char *const *title = grid->spare;
	     title && *title && room < TW_MIN(wanted, COMFORTABLE_WIDTH); title++) {
		tw_vec_each(column, &grid->columns)
			if (!strcmp(column->title, *title)) {
				column->hidden = true;
				column->width = 0;
			}
		room = room_for_names(grid, &wanted);
	}
	return room;
}

// If that leaves the name too little room, what follows it in a row's last cell gets its own line.
static void cut_name(struct tw_grid *grid, struct tw_grid_cell *cell, size_t room, bool is_last)
{
	const char *text = (const char *)grid->text.data + cell->offset;
	tw_cleanup(tw_free) char *before = strndup(text, cell->name_start);
	tw_cleanup(tw_free) char *after =
		strndup(text + cell->name_end, cell->len - cell->name_end);
	if (!before || !after)
		return;
	size_t before_width = tw_text_width(before), after_width = tw_text_width(after);
	bool wraps = is_last && *after && before_width + TW_MIN_NAME_WIDTH + after_width > room;
	size_t around = before_width + (wraps ? 0 : after_width);
	tw_cleanup(tw_free) char *name = tw_text_printable(
		tw_short_name_within(grid->names, cell->name, room - TW_MIN(around, room)));
	if (!name)
		return;
	cell->offset = grid->text.len;
	cell->width = around + tw_text_width(name);
	tw_buffer_format(&grid->text, "%s%s", before, name);
	if (wraps) {
		size_t indent = grid->max_width - TW_MIN(after_width, grid->max_width);
		size_t below_name = grid->max_width - room + before_width + 1;
		tw_buffer_format(&grid->text, "\n%*s", (int)TW_MIN(indent, below_name), "");
	}
	tw_buffer_format(&grid->text, "%s", after);
	cell->len = grid->text.len - cell->offset;
}

static void fit(struct tw_grid *grid)
{
	size_t room = hide_spare_columns(grid), index = 0;
	tw_vec_each(column, &grid->columns)
		if (column->has_names)
			column->width = TW_MIN(column->width, TW_MAX(room, TW_MIN_NAME_WIDTH));
	tw_vec_each(cell, &grid->cells) {
		if (cell->whole_line)
			continue;
		bool is_last = ++index % grid->columns.len == 0;
		if (cell->name && cell->width > room)
			cut_name(grid, cell, room, is_last);
	}
}

// A sum that changes when any column moves. The last column moves no other.
static size_t layout_of(const struct tw_grid *grid)
{
	size_t total = 0;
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
					      .width = tw_text_width(column->title),
					      .style = TW_STYLE_BOLD };
		put_cell(grid, column, &title, column->title, &pending, out);
	}
	if (out->len > start)
		tw_buffer_add(out, "\n", 1);
}

void tw_grid_flush(struct tw_grid *grid, struct tw_buffer *out)
{
	if (!grid->text.failed)
		widen_columns(grid);
	if (!grid->text.failed && grid->max_width)
		fit(grid);
	out->failed |= grid->text.failed;
	if (out->failed)
		return;
	const char *text = (const char *)grid->text.data;
	size_t width = layout_of(grid);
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
