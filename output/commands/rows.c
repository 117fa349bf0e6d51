#include "output/commands/rows.h"

#include "base/cleanup.h"

bool tw_fields_table(const struct tw_query *query, const struct tw_fields *fields,
		     struct tw_table **out, struct tw_error *err)
{
	struct tw_column columns[TW_MAX_FIELDS];
	for (size_t i = 0; i < fields->len; i++)
		columns[i] = (struct tw_column){ .field = fields->items[i].name };
	return tw_query_table(query, columns, fields->len, out, err);
}

void tw_field_cells(struct tw_table *table, const struct tw_fields *fields, size_t first,
		    const void *row)
{
	for (size_t i = first; i < fields->len; i++) {
		const struct tw_field *field = &fields->items[i];
		uint64_t value;
		if (field->type == TW_FIELD_TEXT)
			tw_table_name(table, tw_field_text(field, row));
		else if (!tw_field_number(field, field->type, row, &value))
			tw_table_null(table);
		else if (field->type == TW_FIELD_TIME)
			tw_table_time(table, value);
		else if (field->type == TW_FIELD_BOOL)
			tw_table_bool(table, value);
		else if (field->type == TW_FIELD_ADDRESS || field->type == TW_FIELD_REGISTER)
			tw_table_address(table, value);
		else
			tw_table_id(table, value);
	}
}

bool tw_show_rows(const struct tw_query *query, const struct tw_row_list *list,
		  struct tw_error *err)
{
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_fields_table(query, &list->fields, &table, err))
		return false;
	bool ok = true;
	for (size_t i = 0; ok && i < list->len; i++) {
		tw_field_cells(table, &list->fields, 0, tw_row_at(list, i));
		ok = tw_table_end_row(table, err);
	}
	return tw_table_finish_after(table, ok, err);
}
