/* table.c: writes rows as aligned text, RFC 4180 CSV or JSON. */
#include "output/table/table.h"

#include "base/cleanup.h"
#include "base/digits.h"
#include "base/map.h"
#include "output/table/escape.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#define WRITE_BYTES (64 << 10)
#define GRID_CELLS 32768
#define PREFIX_MAX 96 // the name of an --event can be a key
// Copying this many bytes is faster than copying the exact length of a short string.
#define COPY_BLOCK 32
#define RECENT_NAMES 1024

struct column_state {
	char prefix[PREFIX_MAX]; // before each cell of CSV or JSON: the separator, and JSON's key
	uint32_t len;
	bool dropped; // the format does not have this column
	// The leading digits of the last number written, which the next row usually shares.
	uint64_t thousands;
	char digits[TW_DECIMAL_MAX];
	size_t digits_len;
};

struct escaped_name {
	const char *text;
	uint32_t offset, len; // in `escaped`
};

struct tw_table {
	struct tw_buffer out;
	struct column_state *next; // of the next cell
	// Where the cells for tw_table_cache_cells begin.
	size_t cache_offset, cache_grid_cell;
	const struct column_state *cache_column;
	struct tw_display display;
	enum tw_unit unit;
	uint64_t rows, limit;
	bool single;
	enum tw_style style;
	struct tw_grid grid;
	struct tw_buffer escaped;
	struct tw_map names; // a name's address to (its offset in `escaped` << 32 | its length)
	struct escaped_name recent[RECENT_NAMES]; // a direct-mapped cache of `names`
	struct column_state columns[];
};

static void put(struct tw_table *table, const char *text)
{
	tw_buffer_add(&table->out, text, strlen(text));
}

static bool add_column(struct tw_table *table, const struct tw_column *column, bool first,
		       struct column_state *state)
{
	if (table->display.format == TW_FORMAT_TEXT) {
		state->dropped = !column->title;
		struct tw_grid_column shown = { .title = column->title, .align = column->align };
		return state->dropped || tw_vec_push(&table->grid.columns, shown);
	}
	state->dropped = !column->field;
	if (state->dropped)
		return true;
	if (table->display.format == TW_FORMAT_JSON) {
		snprintf(state->prefix, PREFIX_MAX, "%c\"%s\":", first ? '{' : ',', column->field);
	} else {
		state->prefix[0] = first ? '\0' : ',';
		tw_buffer_format(&table->out, "%s%s", state->prefix, column->field);
	}
	state->len = strlen(state->prefix);
	return true;
}

bool tw_table_open(const struct tw_display *display, const struct tw_column *columns, size_t count,
		   enum tw_unit unit, struct tw_table **out, struct tw_error *err)
{
	tw_cleanup(tw_table_destroy) struct tw_table *table =
		calloc(1, sizeof(*table) + count * sizeof(struct column_state));
	if (!table)
		return tw_fail_memory(err);
	table->display = *display;
	table->grid.colour = display->colour;
	table->grid.names = display->names;
	table->grid.max_width = display->width;
	table->unit = unit;
	table->next = table->columns;
	bool first = true;
	for (size_t i = 0; i < count; i++) {
		if (!add_column(table, &columns[i], first, &table->columns[i]))
			return tw_fail_memory(err);
		first &= table->columns[i].dropped;
	}
	if (display->format != TW_FORMAT_TEXT)
		put(table, display->format == TW_FORMAT_CSV ? "\r\n" : "[\n");
	*out = tw_take(table);
	return true;
}

void tw_table_destroy(struct tw_table **table)
{
	if (!*table)
		return;
	tw_buffer_free(&(*table)->out);
	tw_buffer_free(&(*table)->escaped);
	tw_map_free(&(*table)->names);
	tw_grid_free(&(*table)->grid);
	free(tw_take(*table));
}

void tw_table_single(struct tw_table *table)
{
	table->single = true;
	if (table->display.format == TW_FORMAT_JSON)
		table->out.len = 0;
}

void tw_table_limit(struct tw_table *table, uint64_t rows)
{
	table->limit = rows;
}

void tw_table_spare_columns(struct tw_table *table, const char *const *titles)
{
	table->grid.spare = titles;
}

static inline bool is_text(const struct tw_table *table)
{
	return table->display.format == TW_FORMAT_TEXT;
}

static inline bool has_room(struct tw_buffer *out, size_t len)
{
	return out->cap - out->len >= len || tw_buffer_room(out, len);
}

// Begins a cell of CSV or JSON, with room for `len` + COPY_BLOCK bytes. Null if it is dropped.
static inline char *begin_cell(struct tw_table *table, size_t len)
{
	const struct column_state *state = table->next++;
	struct tw_buffer *out = &table->out;
	if (state->dropped || !has_room(out, PREFIX_MAX + len + COPY_BLOCK))
		return NULL;
	char *at = (char *)out->data + out->len;
	memcpy(at, state->prefix, COPY_BLOCK);
	if (__builtin_expect(state->len > COPY_BLOCK, false))
		memcpy(at, state->prefix, PREFIX_MAX);
	return at + state->len;
}

static inline void end_cell(struct tw_table *table, const char *end)
{
	table->out.len = (const uint8_t *)end - table->out.data;
}

// A cell that needs neither quotes nor escapes.
static void bare_cell(struct tw_table *table, const char *text)
{
	if (is_text(table)) {
		if (!table->next++->dropped)
			tw_grid_add(&table->grid, table->style, text, false);
		return;
	}
	size_t len = strlen(text);
	char *at = begin_cell(table, len);
	if (at)
		end_cell(table, mempcpy(at, text, len));
}

void tw_table_null(struct tw_table *table)
{
	if (!is_text(table))
		bare_cell(table, table->display.format == TW_FORMAT_JSON ? "null" : "");
	else if (!table->next++->dropped)
		tw_grid_end_cell(&table->grid, table->style, 0, 0);
}

// Begins a number's cell of text, and writes its mark. Null if the cell is dropped.
static inline char *begin_number(struct tw_table *table, const char *mark)
{
	if (table->next++->dropped)
		return NULL;
	char *at = tw_grid_begin_cell(&table->grid, sizeof(struct tw_shown));
	while (at && *mark)
		*at++ = *mark++;
	return at;
}

// `narrower` is by how much the number's width is less than its length.
static inline void end_number(struct tw_table *table, const char *mark, const char *end,
			      size_t narrower)
{
	size_t len = (const uint8_t *)end - table->grid.text.data - table->grid.text.len;
	while (*mark && *++mark)
		narrower++;
	tw_grid_end_cell(&table->grid, table->style, len, len - narrower);
}

void tw_table_marked_count(struct tw_table *table, const char *mark, uint64_t count,
			   const char *suffix)
{
	struct column_state *state = table->next;
	char *at = begin_number(table, mark);
	if (!at)
		return;
	if (count < 1000) {
		at = tw_put_decimal(at, count);
	} else {
		if (count / 1000 != state->thousands) {
			state->thousands = count / 1000;
			char *end = tw_put_count(state->digits, state->thousands);
			*end = ',';
			state->digits_len = end + 1 - state->digits;
		}
		memcpy(at, state->digits, sizeof(state->digits));
		at = tw_put_three_digits(at + state->digits_len, count % 1000);
	}
	while (*suffix)
		*at++ = *suffix++;
	end_number(table, mark, at, 0);
}

void tw_table_marked_time(struct tw_table *table, const char *mark, tw_time time)
{
	char *at = begin_number(table, mark);
	if (!at)
		return;
	at = tw_put_shown_time(at, time, table->unit == TW_UNIT_INSTRUCTIONS);
	end_number(table, mark, at, at[-2] < 0); // in "µs"
}

static void escape(const struct tw_table *table, const char *text, struct tw_buffer *out)
{
	(table->display.format == TW_FORMAT_JSON ? tw_escape_json : tw_escape_csv)(out, text);
}

void tw_table_text(struct tw_table *table, const char *text)
{
	if (!tw_table_known(table, text))
		return;
	if (is_text(table)) {
		bare_cell(table, text);
	} else if (begin_cell(table, 0)) {
		table->out.len += table->next[-1].len;
		escape(table, text, &table->out);
	}
}

static bool find_escaped_name(struct tw_table *table, const char *text, struct escaped_name *name)
{
	struct tw_buffer *escaped = &table->escaped;
	uint64_t *known = tw_map_find(&table->names, (uintptr_t)text);
	uint64_t slice = known ? *known : 0;
	if (!known) {
		size_t offset = escaped->len;
		escape(table, text, escaped);
		slice = (uint64_t)offset << 32 | (escaped->len - offset);
		if (!tw_buffer_room(escaped, COPY_BLOCK) || escaped->len > UINT32_MAX ||
		    !tw_map_set(&table->names, (uintptr_t)text, slice))
			return false;
	}
	*name = (struct escaped_name){ text, slice >> 32, (uint32_t)slice };
	return true;
}

void tw_table_name(struct tw_table *table, const char *text)
{
	struct escaped_name *name =
		&table->recent[((uintptr_t)text * 0x9e3779b97f4a7c15ULL >> 32) % RECENT_NAMES];
	if (!text || is_text(table) ||
	    (name->text != text && !find_escaped_name(table, text, name))) {
		tw_table_text(table, text);
		return;
	}
	char *at = begin_cell(table, name->len);
	if (!at)
		return;
	if (name->len <= COPY_BLOCK)
		memcpy(at, table->escaped.data + name->offset, COPY_BLOCK);
	else
		memcpy(at, table->escaped.data + name->offset, name->len);
	end_cell(table, at + name->len);
}

void tw_table_function_between(struct tw_table *table, const char *before, const char *name,
			       const char *after)
{
	if (!table->next++->dropped)
		tw_grid_add_function(&table->grid, table->style, before, name, after);
}

void tw_table_function(struct tw_table *table, const char *name)
{
	if (name && is_text(table))
		tw_table_function_between(table, "", name, "");
	else
		tw_table_name(table, name);
}

// Formats the calling function's variable arguments into a new string. Null if memory runs out.
#define FORMAT_ARGUMENTS(format) \
	({ \
		va_list args; \
		va_start(args, format); \
		char *text_ = NULL; \
		int len_ = vasprintf(&text_, format, args); \
		va_end(args); \
		len_ < 0 ? NULL : text_; \
	})

void tw_table_format(struct tw_table *table, const char *format, ...)
{
	if (table->next->dropped) {
		table->next++;
		return;
	}
	tw_cleanup(tw_free) char *text = FORMAT_ARGUMENTS(format);
	table->out.failed |= !text;
	tw_table_text(table, text);
}

void tw_table_id(struct tw_table *table, uint64_t id)
{
	if (is_text(table)) {
		char *at = begin_number(table, "");
		if (at)
			end_number(table, "", tw_put_decimal(at, id), 0);
		return;
	}
	char *at = begin_cell(table, TW_DECIMAL_MAX);
	if (at)
		end_cell(table, tw_put_decimal(at, id));
}

void tw_table_count(struct tw_table *table, uint64_t count)
{
	if (is_text(table))
		tw_table_marked_count(table, "", count, "");
	else
		tw_table_id(table, count);
}

void tw_table_address(struct tw_table *table, uint64_t address)
{
	char text[sizeof("\"0x0123456789abcdef\"")], *at = text + sizeof(text);
	bool quoted = table->display.format == TW_FORMAT_JSON;
	*--at = '\0';
	if (quoted)
		*--at = '"';
	do
		*--at = "0123456789abcdef"[address % 16];
	while (address /= 16);
	*--at = 'x';
	*--at = '0';
	if (quoted)
		*--at = '"';
	bare_cell(table, at);
}

// As tw_put_time, with few branches for the CPU to mispredict.
static inline char *put_time(char *at, tw_time time, struct column_state *state)
{
	uint64_t thousands = (uint64_t)time / (1000 * TW_TIME_SCALE);
	uint32_t rest = (uint64_t)time % (1000 * TW_TIME_SCALE), fraction = rest % TW_TIME_SCALE;
	if (time < 0 || !thousands)
		return tw_put_time(at, time);
	if (thousands != state->thousands)
		state->digits_len = tw_put_decimal(state->digits, thousands) - state->digits;
	state->thousands = thousands;
	memcpy(at, state->digits, sizeof(state->digits));
	at += state->digits_len;
	tw_put_three_digits(at, rest / TW_TIME_SCALE);
	at[3] = '.';
	tw_put_three_digits(at + 4, fraction);
	return at + 3 + 2 * (fraction != 0) + (fraction % 100 != 0) + (fraction % 10 != 0);
}

void tw_table_time(struct tw_table *table, tw_time time)
{
	if (is_text(table)) {
		tw_table_marked_time(table, "", time);
		return;
	}
	struct column_state *state = table->next;
	char *at = begin_cell(table, TW_DECIMAL_MAX);
	if (at)
		end_cell(table, put_time(at, time, state));
}

struct tw_shown tw_show_bound(struct tw_shown value, bool partial)
{
	struct tw_shown shown;
	snprintf(shown.text, sizeof(shown.text), "%s%.36s", partial ? "≥" : "", value.text);
	return shown;
}

void tw_table_count_at_least(struct tw_table *table, uint64_t count, bool partial)
{
	if (is_text(table))
		tw_table_marked_count(table, partial ? "≥" : "", count, "");
	else
		tw_table_count(table, count);
}

void tw_table_time_at_least(struct tw_table *table, tw_time time, bool partial)
{
	if (is_text(table))
		tw_table_marked_time(table, partial ? "≥" : "", time);
	else
		tw_table_time(table, time);
}

void tw_table_bool(struct tw_table *table, bool value)
{
	bare_cell(table, value ? "true" : "false");
}

static void real_cell(struct tw_table *table, double value, int decimals, const char *suffix)
{
	char text[64];
	snprintf(text, sizeof(text), "%.*f%s", decimals, value, suffix);
	if (tw_table_known(table, isfinite(value)))
		bare_cell(table, text);
}

void tw_table_real(struct tw_table *table, double value, int decimals)
{
	real_cell(table, value, decimals, "");
}

void tw_table_percent(struct tw_table *table, double ratio)
{
	real_cell(table, ratio * 100, is_text(table) ? 1 : 3, is_text(table) ? "%" : "");
}

void tw_table_unit(struct tw_table *table)
{
	tw_table_name(table, tw_unit_name(table->unit));
}

bool tw_table_replay_cells(struct tw_table *table, const struct tw_cell_cache *cache)
{
	struct tw_buffer *out = is_text(table) ? &table->grid.text : &table->out;
	if (!cache->cells || !has_room(out, sizeof(cache->text))) {
		table->cache_offset = out->len;
		table->cache_grid_cell = table->grid.cells.len;
		table->cache_column = table->next;
		return false;
	}
	table->next += cache->cells;
	if (is_text(table)) {
		tw_grid_add_saved(&table->grid, cache->text, cache->len);
		return true;
	}
	for (size_t at = 0; at < cache->len; at += COPY_BLOCK)
		memcpy(out->data + out->len + at, cache->text + at, COPY_BLOCK);
	out->len += cache->len;
	return true;
}

void tw_table_cache_cells(struct tw_table *table, struct tw_cell_cache *cache)
{
	size_t len = table->out.len - table->cache_offset;
	if (is_text(table))
		len = tw_grid_save_cells(
			&table->grid, table->grid.cells.len - table->cache_grid_cell,
			table->cache_offset, cache->text, sizeof(cache->text) - TW_GRID_BLOCK);
	else if (len && len <= sizeof(cache->text))
		memcpy(cache->text, table->out.data + table->cache_offset, len);
	else
		return;
	cache->len = len;
	cache->cells = len ? table->next - table->cache_column : 0;
}

// Writes all but the last `kept` bytes.
static bool write_out(struct tw_table *table, size_t kept, struct tw_error *err)
{
	struct tw_buffer *out = &table->out;
	if (is_text(table))
		tw_grid_flush(&table->grid, out);
	if (out->failed)
		return tw_fail_memory(err);
	size_t len = out->len - kept;
	if (!len)
		return true;
	bool written = fwrite(out->data, 1, len, table->display.stream) == len;
	memmove(out->data, out->data + len, kept);
	out->len = kept;
	if (written)
		return true;
	return errno == EPIPE ? tw_stop(err) : tw_fail_errno(err, "cannot write the results");
}

// The ",\n" after a row of JSON is not written out yet, since the last row must not have one.
#define JSON_SEPARATOR_LEN 2

bool tw_table_end_row(struct tw_table *table, struct tw_error *err)
{
	bool json = table->display.format == TW_FORMAT_JSON;
	if (!is_text(table) && has_room(&table->out, 4)) {
		memcpy(table->out.data + table->out.len, json ? "},\n" : "\r\n\0", 4);
		table->out.len += 2 + json;
	}
	table->next = table->columns;
	table->style = TW_STYLE_PLAIN;
	table->rows++;
	if ((table->out.len >= WRITE_BYTES || table->grid.cells.len >= GRID_CELLS) &&
	    !write_out(table, json ? JSON_SEPARATOR_LEN : 0, err))
		return false;
	return table->rows != table->limit || tw_stop(err);
}

bool tw_table_flush(struct tw_table *table, struct tw_error *err)
{
	bool separated = table->display.format == TW_FORMAT_JSON && table->rows;
	return write_out(table, separated ? JSON_SEPARATOR_LEN : 0, err);
}

bool tw_table_finish(struct tw_table *table, struct tw_error *err)
{
	if (table->display.format == TW_FORMAT_JSON && !table->out.failed) {
		if (table->rows) {
			table->out.len -= JSON_SEPARATOR_LEN;
			put(table, "\n");
		}
		put(table, table->single ? "" : "]\n");
	}
	return write_out(table, 0, err);
}

bool tw_table_finish_after(struct tw_table *table, bool ok, struct tw_error *err)
{
	if (!ok && err->code != TW_STOPPED)
		return false;
	return tw_table_finish(table, err) && ok;
}

void tw_table_style(struct tw_table *table, enum tw_style style)
{
	table->style = style;
}

void tw_table_line(struct tw_table *table, enum tw_style style, const char *format, ...)
{
	if (!is_text(table))
		return;
	tw_cleanup(tw_free) char *text = FORMAT_ARGUMENTS(format);
	table->out.failed |= !text;
	tw_grid_add(&table->grid, style, text ? text : "", true);
}

void tw_display_line(const struct tw_display *display, enum tw_style style, const char *format, ...)
{
	tw_cleanup(tw_free) char *text = FORMAT_ARGUMENTS(format);
	tw_cleanup(tw_grid_free) struct tw_grid grid = { .colour = display->colour };
	tw_cleanup(tw_buffer_free) struct tw_buffer line = { 0 };
	tw_grid_add(&grid, style, text ? text : "", true);
	tw_grid_flush(&grid, &line);
	if (line.len)
		fwrite(line.data, 1, line.len, display->stream);
}
