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

#define RECENT_NAMES 4096
#define MAX_ESCAPE_BYTES 9 // that a style adds to a cell

struct tw_shown_name {
	const char *full;
	char *escaped; // null if the short name needs no escapes
	const char *text;
	uint32_t len, width;
};

static void widen_cell(struct tw_grid_cell *cell, size_t more)
{
	cell->width = TW_MIN(cell->width + more, UINT16_MAX);
}

static void append(struct tw_grid *grid, struct tw_grid_cell *cell, const char *text)
{
	size_t len = 0;
	while (text[len] >= ' ' && text[len] <= '~')
		len++;
	size_t width = len;
	tw_cleanup(tw_free) char *escaped = NULL;
	if (text[len]) {
		width += tw_text_width(text + len);
		if (!tw_text_is_printable(text + len)) {
			escaped = tw_text_printable(text);
			grid->text.failed |= !escaped;
			text = escaped ? escaped : "";
		}
		len = strlen(text);
	}
	cell->len += len;
	widen_cell(cell, width);
	tw_buffer_add(&grid->text, text, len);
}

void tw_grid_add(struct tw_grid *grid, enum tw_style style, const char *text, bool whole_line)
{
	struct tw_grid_cell cell = { .style = style, .whole_line = whole_line };
	append(grid, &cell, text);
	grid->text.failed |= !tw_vec_push(&grid->cells, cell);
}

// Null when memory runs out.
static const struct tw_shown_name *shown_name(struct tw_grid *grid, const char *full)
{
	if (!grid->recent && !(grid->recent = calloc(RECENT_NAMES, sizeof(*grid->recent))))
		return NULL;
	struct tw_shown_name *name =
		&grid->recent[((uintptr_t)full * 0x9e3779b97f4a7c15ULL >> 32) % RECENT_NAMES];
	if (name->full == full)
		return name;
	const char *text = tw_short_name(grid->names, full);
	char *escaped = NULL;
	if (!tw_text_is_printable(text) && !(text = escaped = tw_text_printable(text)))
		return NULL;
	free(name->escaped);
	*name = (struct tw_shown_name){ full, escaped, text, strlen(text), tw_text_width(text) };
	return name;
}

void tw_grid_add_function(struct tw_grid *grid, enum tw_style style, const char *before,
			  const char *name, const char *after)
{
	const struct tw_shown_name *shown = shown_name(grid, name);
	if (!shown) {
		grid->text.failed = true;
		return;
	}
	struct tw_grid_cell cell = { .style = style };
	append(grid, &cell, before);
	struct tw_grid_name place = { grid->cells.len, name, cell.len, cell.len + shown->len };
	tw_buffer_add(&grid->text, shown->text, shown->len);
	cell.len += shown->len;
	widen_cell(&cell, shown->width);
	append(grid, &cell, after);
	grid->text.failed |= !tw_vec_push(&grid->cells, cell) ||
			     (grid->max_width && !tw_vec_push(&grid->named, place));
}

// Both have TW_GRID_BLOCK bytes to spare.
static inline char *copy_blocks(char *to, const char *from, size_t len)
{
	memcpy(to, from, TW_GRID_BLOCK);
	for (size_t at = TW_GRID_BLOCK; at < len; at += TW_GRID_BLOCK)
		memcpy(to + at, from + at, TW_GRID_BLOCK);
	return to + len;
}

// Saved cells are a byte with their number, three for each one, and then their text.
size_t tw_grid_save_cells(const struct tw_grid *grid, size_t count, size_t text_start, char *out,
			  size_t room)
{
	size_t text_len = grid->text.len - text_start, len = 1 + 3 * count + text_len;
	if (grid->text.failed || !text_len || len > TW_MIN(room, UINT8_MAX) ||
	    (grid->named.len && tw_vec_last(&grid->named)->cell + count >= grid->cells.len))
		return 0;
	*out++ = count;
	for (size_t i = grid->cells.len - count; i < grid->cells.len; i++) {
		*out++ = grid->cells.items[i].len;
		*out++ = grid->cells.items[i].width;
		*out++ = grid->cells.items[i].style;
	}
	memcpy(out, grid->text.data + text_start, text_len);
	return len;
}

void tw_grid_add_saved(struct tw_grid *grid, const char *saved, size_t len)
{
	const uint8_t *at = (const uint8_t *)saved + 1;
	size_t count = at[-1], text_len = len - 1 - 3 * count;
	char *text = tw_grid_begin_cell(grid, text_len);
	if (!text || !tw_vec_reserve(&grid->cells, grid->cells.len + count)) {
		grid->text.failed = true;
		return;
	}
	struct tw_grid_cell *cells = grid->cells.items + grid->cells.len;
	grid->cells.len += count;
	grid->text.len += text_len;
	for (size_t i = 0; i < count; i++, at += 3)
		cells[i] = (struct tw_grid_cell){ at[0], at[1], at[2], false };
	copy_blocks(text, (const char *)at, text_len);
}

// Returns the number of lines.
static size_t widen_columns(struct tw_grid *grid)
{
	size_t count = grid->columns.len;
	uint32_t widest[count + 1];
	memset(widest, 0, sizeof(widest));
	size_t lines = 0;
	for (size_t at = 0; at < grid->cells.len; lines++) {
		const struct tw_grid_cell *row = &grid->cells.items[at++];
		if (__builtin_expect(row->whole_line, false))
			continue;
		for (size_t i = 0; i < count; i++)
			widest[i] = TW_MAX(widest[i], row[i].width);
		at += count - 1;
	}
	for (size_t i = 0; i < count; i++) {
		struct tw_grid_column *column = &grid->columns.items[i];
		if (widest[i] && !column->hidden) {
			size_t wanted = TW_MIN(widest[i], MAX_COLUMN_WIDTH);
			wanted = TW_MAX(wanted, tw_text_width(column->title));
			column->width = TW_MAX(column->width, wanted);
		}
	}
	return lines;
}

static void find_columns_of_names(struct tw_grid *grid)
{
	size_t column = 0, next = 0;
	for (size_t at = 0; next < grid->named.len; at++) {
		if (grid->cells.items[at].whole_line)
			continue;
		if (grid->named.items[next].cell == at) {
			grid->columns.items[column].has_names = true;
			next++;
		}
		column = column + 1 == grid->columns.len ? 0 : column + 1;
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

// Appends the cell's `text` to `out`, with its name cut. If that leaves the name too little room,
// what follows it in a row's last cell gets its own line.
static void cut_name(struct tw_grid *grid, const struct tw_grid_name *place, const char *text,
		     size_t room, bool is_last, struct tw_buffer *out)
{
	struct tw_grid_cell *cell = &grid->cells.items[place->cell];
	tw_cleanup(tw_free) char *before = strndup(text, place->start);
	tw_cleanup(tw_free) char *after = strndup(text + place->end, cell->len - place->end);
	if ((out->failed |= !before || !after))
		return;
	size_t before_width = tw_text_width(before), after_width = tw_text_width(after);
	bool wraps = is_last && *after && before_width + TW_MIN_NAME_WIDTH + after_width > room;
	size_t around = before_width + (wraps ? 0 : after_width);
	tw_cleanup(tw_free) char *name = tw_text_printable(
		tw_short_name_within(grid->names, place->full, room - TW_MIN(around, room)));
	if ((out->failed |= !name))
		return;
	size_t start = out->len;
	cell->width = TW_MIN(around + tw_text_width(name), UINT16_MAX);
	tw_buffer_format(out, "%s%s", before, name);
	if (wraps) {
		size_t indent = grid->max_width - TW_MIN(after_width, grid->max_width);
		size_t below_name = grid->max_width - room + before_width + 1;
		tw_buffer_format(out, "\n%*s", (int)TW_MIN(indent, below_name), "");
	}
	tw_buffer_format(out, "%s", after);
	cell->len = out->len - start;
}

static void fit(struct tw_grid *grid)
{
	find_columns_of_names(grid);
	size_t room = hide_spare_columns(grid), index = 0, next = 0;
	tw_vec_each(column, &grid->columns)
		if (column->has_names)
			column->width = TW_MIN(column->width, TW_MAX(room, TW_MIN_NAME_WIDTH));
	struct tw_buffer fitted = { 0 };
	const char *text = (const char *)grid->text.data, *copied = text;
	for (size_t at = 0; next < grid->named.len; at++) {
		const struct tw_grid_cell cell = grid->cells.items[at];
		index += !cell.whole_line;
		const struct tw_grid_name *place = &grid->named.items[next];
		next += place->cell == at;
		if (place->cell == at && cell.width > room) {
			tw_buffer_add(&fitted, copied, text - copied);
			cut_name(grid, place, text, room, index % grid->columns.len == 0, &fitted);
			copied = text + cell.len;
		}
		text += cell.len;
	}
	tw_buffer_add(&fitted, copied, (const char *)grid->text.data + grid->text.len - copied);
	tw_buffer_free(&grid->text);
	grid->text = fitted;
}

// A sum that changes when any column moves. The last column moves no other.
static size_t layout_of(const struct tw_grid *grid)
{
	size_t total = 0;
	tw_vec_each(column, &grid->columns)
		total += column == tw_vec_last(&grid->columns) ? column->width > 0 : column->width;
	return total;
}

static inline char *put_styled(char *out, const struct tw_grid_cell *cell, const char *text,
			       bool colour)
{
	static const char *const escapes[] = { [TW_STYLE_BOLD] = "\033[1m",
					       [TW_STYLE_DIM] = "\033[2m",
					       [TW_STYLE_BAD] = "\033[31m",
					       [TW_STYLE_GOOD] = "\033[32m" };
	if (!colour || !cell->len || !escapes[cell->style])
		return copy_blocks(out, text, cell->len);
	return stpcpy(copy_blocks(stpcpy(out, escapes[cell->style]), text, cell->len), "\033[0m");
}

// `most` bounds `len`, and is the same in every row, so the CPU can predict the loop.
static inline char *put_spaces(char *out, size_t len, size_t most)
{
	memset(out, ' ', TW_GRID_BLOCK);
	if (most > TW_GRID_BLOCK) {
		memset(out + TW_GRID_BLOCK, ' ', TW_GRID_BLOCK);
		if (most > 2 * TW_GRID_BLOCK)
			memset(out, ' ', len);
	}
	return out + len;
}

// Every cell is padded, but the line ends with the last one that has text. Moves `*text` past the
// row's.
static inline __attribute__((always_inline)) char *put_cells(const struct tw_grid *grid,
							     const struct tw_grid_cell *cell,
							     const char **text, char *out,
							     bool colour)
{
	const struct tw_grid_column *column = grid->columns.items;
	const struct tw_grid_column *last = column + grid->columns.len;
	const char *from = *text;
	char *end = out;
	for (; column < last; column++) {
		const struct tw_grid_cell own = *cell++;
		size_t width = column->width, padding = width - TW_MIN(own.width, width);
		if (width && column->align == TW_ALIGN_RIGHT) {
			out = put_styled(put_spaces(out, padding, width), &own, from, colour);
			end = own.len ? out : end;
			out = mempcpy(out, "  ", COLUMN_GAP);
		} else if (width) {
			out = put_styled(out, &own, from, colour);
			end = own.len ? out : end;
			out = put_spaces(out, padding + COLUMN_GAP, width + COLUMN_GAP);
		}
		from += own.len;
	}
	*text = from;
	return end;
}

static char *put_row(const struct tw_grid *grid, const struct tw_grid_cell *cells,
		     const char **text, char *out)
{
	return grid->colour ? put_cells(grid, cells, text, out, true)
			    : put_cells(grid, cells, text, out, false);
}

// Gives room for `lines` that have `text_len` bytes in their cells, or null.
static char *room_for_lines(const struct tw_grid *grid, size_t lines, size_t text_len,
			    struct tw_buffer *out)
{
	size_t padding = 1 + MAX_ESCAPE_BYTES;
	tw_vec_each(column, &grid->columns)
		padding += column->width + COLUMN_GAP + MAX_ESCAPE_BYTES;
	return (char *)tw_buffer_room(out, lines * padding + text_len + 2 * TW_GRID_BLOCK);
}

static void put_titles(const struct tw_grid *grid, struct tw_buffer *out)
{
	tw_cleanup(tw_grid_free) struct tw_grid titles = { 0 };
	tw_vec_each(column, &grid->columns)
		tw_grid_add(&titles, TW_STYLE_BOLD, column->title, false);
	out->failed |= !tw_grid_begin_cell(&titles, 0) || titles.text.failed;
	const char *text = (const char *)titles.text.data;
	char *start = room_for_lines(grid, 1, titles.text.len, out);
	char *end = start ? put_row(grid, titles.cells.items, &text, start) : NULL;
	if (end != start) {
		*end++ = '\n';
		out->len += end - start;
	}
}

static void put_lines(struct tw_grid *grid, size_t lines, struct tw_buffer *out)
{
	const char *text = (const char *)grid->text.data;
	const struct tw_grid_cell *cell = grid->cells.items;
	bool titled = layout_of(grid) == grid->titled_width;
	char *at = room_for_lines(grid, lines, grid->text.len, out);
	for (size_t left = lines; at && left; left--) {
		if (cell->whole_line) {
			at = put_styled(at, cell, text, grid->colour);
			text += cell++->len;
		} else {
			if (!titled) {
				put_titles(grid, out);
				titled = true;
				grid->titled_width = layout_of(grid);
				if (!(at = room_for_lines(grid, left, grid->text.len, out)))
					return;
			}
			at = put_row(grid, cell, &text, at);
			cell += grid->columns.len;
		}
		*at++ = '\n';
		out->len = (uint8_t *)at - out->data;
	}
}

// Whether nothing has failed, and the text has its spare room.
static bool is_sound(struct tw_grid *grid)
{
	return tw_grid_begin_cell(grid, 0) && !grid->text.failed;
}

void tw_grid_flush(struct tw_grid *grid, struct tw_buffer *out)
{
	size_t lines = is_sound(grid) ? widen_columns(grid) : 0;
	if (is_sound(grid) && grid->max_width)
		fit(grid);
	if ((out->failed |= !is_sound(grid)))
		return;
	put_lines(grid, lines, out);
	grid->cells.len = grid->named.len = grid->text.len = 0;
}

void tw_grid_free(struct tw_grid *grid)
{
	tw_vec_free(&grid->columns);
	tw_vec_free(&grid->cells);
	tw_vec_free(&grid->named);
	for (size_t i = 0; grid->recent && i < RECENT_NAMES; i++)
		free(grid->recent[i].escaped);
	free(grid->recent);
	tw_buffer_free(&grid->text);
}
