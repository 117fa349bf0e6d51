/* columns.c: turns batches of rows into an array for each field. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "library/cursor.h"
#include "library/dictionary.h"
#include "library/errors.h"
#include "library/pages.h"

#include <math.h>
#include <string.h>

struct column {
	struct tickwise_column view;
	struct tw_field field;
	char name[sizeof(((struct tw_sampled_event *)0)->name) + 8];
	struct tw_pages values, missing;
	struct tw_dictionary *dictionary; // of a text
};

struct tickwise_columns {
	TW_VEC(struct column) list;
};

static const struct {
	enum tickwise_type type;
	uint32_t width;
} layouts[] = {
	[TW_FIELD_SMALL] = { TICKWISE_INTEGER, 4 },
	[TW_FIELD_ID] = { TICKWISE_ID, 4 },
	[TW_FIELD_COUNT] = { TICKWISE_INTEGER, 8 },
	[TW_FIELD_EVENT] = { TICKWISE_INTEGER, 8 },
	[TW_FIELD_TIME] = { TICKWISE_TIME, 8 },
	[TW_FIELD_ADDRESS] = { TICKWISE_ADDRESS, 8 },
	[TW_FIELD_REGISTER] = { TICKWISE_REGISTER, 8 },
	[TW_FIELD_BOOL] = { TICKWISE_BOOLEAN, 1 },
	[TW_FIELD_TEXT] = { TICKWISE_TEXT, 1 }, // it widens as texts are added
};

static struct column column_of(const struct tw_fields *fields, size_t index)
{
	const struct tw_field *field = &fields->items[index];
	struct column column = { .field = *field,
				 .view = { .type = layouts[field->type].type,
					   .width = layouts[field->type].width } };
	unsigned earlier = 0;
	for (size_t i = 0; i < index; i++)
		earlier += !strcmp(fields->items[i].name, field->name);
	snprintf(column.name, sizeof(column.name), earlier ? "%s.%u" : "%s", field->name, earlier);
	return column;
}

static bool add_column(struct tickwise_columns *columns, struct column column, struct tw_error *err)
{
	if (!tw_vec_push(&columns->list, column))
		return tw_fail_memory(err);
	struct column *added = tw_vec_last(&columns->list);
	return (tw_pages_reserve(&added->values, 1) &&
		(column.field.type != TW_FIELD_TEXT ||
		 (added->dictionary = calloc(1, sizeof(*added->dictionary))))) ||
	       tw_fail_memory(err);
}

static bool add_named(struct tickwise_columns *columns, const struct tw_fields *fields,
		      const char *name, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer known = { 0 };
	for (size_t i = 0; i < fields->len; i++) {
		struct column column = column_of(fields, i);
		if (!strcmp(column.name, name))
			return add_column(columns, column, err);
		tw_buffer_format(&known, "%s%s", i ? ", " : "choose from: ", column.name);
	}
	return tw_fail(err, TW_NOT_FOUND, known.failed ? "" : (const char *)known.data,
		       "there is no field '%s'", name);
}

// Many columns hold only zeros, and those take no memory unless they are written.
static bool put(struct tw_pages *pages, size_t offset, const void *bytes, size_t len, bool nonzero)
{
	if (!tw_pages_reserve(pages, offset + len))
		return false;
	if (nonzero)
		memcpy(pages->data + offset, bytes, len);
	return true;
}

// One batch of a column.
union values {
	uint8_t bytes[TW_ROW_BATCH];
	uint16_t halves[TW_ROW_BATCH];
	uint32_t words[TW_ROW_BATCH];
	uint64_t longs[TW_ROW_BATCH];
	double times[TW_ROW_BATCH];
};

static inline void set_value(union values *values, size_t width, size_t index, uint64_t value)
{
	if (width == 1)
		values->bytes[index] = value;
	else if (width == 2)
		values->halves[index] = value;
	else if (width == 4)
		values->words[index] = value;
	else
		values->longs[index] = value;
}

static bool put_values(struct column *column, const union values *values, size_t len, bool nonzero)
{
	size_t width = column->view.width;
	return put(&column->values, column->view.rows * width, values, len * width, nonzero);
}

// It is inlined for each type, which leaves its loop without branches.
static inline __attribute__((always_inline)) bool
add_integers(struct column *column, enum tw_field_type type, struct tw_row_batch batch)
{
	const struct tw_field field = column->field;
	union values values;
	uint8_t missing[TW_ROW_BATCH], any_missing = 0;
	uint64_t any = 0;
	const char *row = batch.rows;
	for (size_t i = 0; i < batch.len; i++, row += batch.row_size) {
		uint64_t value;
		bool known = tw_field_number(&field, type, row, &value);
		value = known ? value : 0;
		set_value(&values, layouts[type].width, i, value);
		any |= value;
		any_missing |= missing[i] = !known;
	}
	return put_values(column, &values, batch.len, any) &&
	       (!(any_missing || column->missing.data) ||
		put(&column->missing, column->view.rows, missing, batch.len, any_missing));
}

static bool add_times(struct column *column, struct tw_row_batch batch)
{
	union values values;
	uint64_t any = 0;
	const char *row = batch.rows;
	for (size_t i = 0; i < batch.len; i++, row += batch.row_size) {
		uint64_t time;
		bool known = tw_field_number(&column->field, TW_FIELD_TIME, row, &time);
		values.times[i] = known ? (double)(tw_time)time / TW_TIME_SCALE : NAN;
		any |= time;
	}
	return put_values(column, &values, batch.len, any);
}

// Doubles the width of a text's indexes, in place.
static bool widen(struct column *column)
{
	size_t rows = column->view.rows, width = column->view.width;
	if (!tw_pages_reserve(&column->values, 2 * width * rows))
		return false;
	uint8_t *data = column->values.data;
	for (size_t i = rows; i--;) {
		memmove(data + 2 * width * i, data + width * i, width);
		uint8_t *upper = data + 2 * width * i + width;
		memset(upper, upper[-1] & 0x80 ? 0xff : 0, width);
	}
	column->view.width *= 2;
	return true;
}

static bool add_texts(struct column *column, struct tw_row_batch batch)
{
	struct tw_dictionary *dictionary = column->dictionary;
	int32_t indexes[TW_ROW_BATCH], any = 0;
	const char *row = batch.rows;
	for (size_t i = 0; i < batch.len; i++, row += batch.row_size) {
		any |= indexes[i] =
			tw_dictionary_index(dictionary, tw_field_text(&column->field, row));
		if (indexes[i] == TW_DICTIONARY_FAILED)
			return false;
	}
	// pandas chooses the widths of its categories' codes so too, and then copies nothing.
	while (dictionary->texts.len >= (1ULL << (8 * column->view.width - 1)) - 1)
		if (!widen(column))
			return false;
	union values values;
	for (size_t i = 0; any && i < batch.len; i++)
		set_value(&values, column->view.width, i, indexes[i]);
	return put_values(column, &values, batch.len, any);
}

// False when memory runs out.
static bool add_batch(struct column *column, struct tw_row_batch batch)
{
	switch (column->field.type) {
	case TW_FIELD_SMALL:
	case TW_FIELD_ID:
		return add_integers(column, TW_FIELD_ID, batch);
	case TW_FIELD_COUNT:
	case TW_FIELD_ADDRESS:
		return add_integers(column, TW_FIELD_COUNT, batch);
	case TW_FIELD_TIME:
		return add_times(column, batch);
	case TW_FIELD_TEXT:
		return add_texts(column, batch);
	default:
		return add_integers(column, column->field.type, batch);
	}
}

static bool add_rows(struct tickwise_columns *columns, struct tickwise_cursor *cursor, size_t count,
		     struct tw_error *err)
{
	for (struct tw_row_batch batch; count; count -= batch.len) {
		if (!tw_library_cursor_next_batch(cursor, count, &batch, err))
			return false;
		if (!batch.len)
			break;
		tw_vec_each(column, &columns->list) {
			if (!add_batch(column, batch)) {
				(void)tw_fail_memory(err);
				tw_library_cursor_break(cursor, err);
				return false;
			}
			column->view.rows += batch.len;
		}
	}
	return true;
}

static bool read_columns(struct tickwise_columns *columns, struct tickwise_cursor *cursor,
			 const char *const *names, size_t count, struct tw_error *err)
{
	const struct tw_fields *fields = tw_library_cursor_fields(cursor);
	for (size_t i = 0; names ? names[i] != NULL : i < fields->len; i++)
		if (!(names ? add_named(columns, fields, names[i], err)
			    : add_column(columns, column_of(fields, i), err)))
			return false;
	tw_library_cursor_keep_all(cursor, !count);
	bool added = add_rows(columns, cursor, count ? count : SIZE_MAX, err);
	tw_library_cursor_keep_all(cursor, false);
	if (!added)
		return false;
	tw_vec_each(column, &columns->list) {
		column->view.name = column->name;
		column->view.values = column->values.data;
		column->view.missing = column->missing.data;
		if (!column->dictionary)
			continue;
		column->view.texts = (const char *const *)column->dictionary->texts.items;
		column->view.text_count = column->dictionary->texts.len;
	}
	return true;
}

struct tickwise_columns *tickwise_read_columns(struct tickwise_cursor *cursor,
					       const char *const *fields, size_t count,
					       struct tickwise_error *error)
{
	struct tw_error err;
	struct tickwise_columns *columns = calloc(1, sizeof(*columns));
	if ((columns || tw_fail_memory(&err)) && tw_require(cursor, &err) &&
	    read_columns(columns, cursor, fields, count, &err))
		return columns;
	tickwise_columns_free(columns);
	tw_export_error(&err, error);
	return NULL;
}

const struct tickwise_column *tickwise_column_at(const struct tickwise_columns *columns,
						 size_t index)
{
	return columns && index < columns->list.len ? &columns->list.items[index].view : NULL;
}

void tickwise_columns_free(struct tickwise_columns *columns)
{
	if (!columns)
		return;
	tw_vec_each(column, &columns->list) {
		tw_pages_free(&column->values);
		tw_pages_free(&column->missing);
		if (column->dictionary)
			tw_dictionary_free(column->dictionary);
		free(column->dictionary);
	}
	tw_vec_free(&columns->list);
	free(columns);
}
