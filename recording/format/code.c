#include "recording/format/code.h"

#include "base/limits.h"

bool tw_code_record_is_valid(const struct tw_code_record *record)
{
	return record->size <= TW_MAX_FUNCTION_BYTES &&
	       record->address + record->size > record->address;
}

void tw_code_record_encode(struct tw_buffer *out, const struct tw_code_record *record)
{
	const char *name = record->name ? record->name : "";
	tw_buffer_le(out, record->change, 4);
	tw_buffer_le(out, record->size, 4);
	tw_buffer_le(out, record->time, 8);
	tw_buffer_le(out, record->address, 8);
	tw_buffer_add(out, name, strlen(name) + 1);
	if (record->change == TW_CODE_MOVED)
		tw_buffer_le(out, record->old_address, 8);
	else
		tw_buffer_add(out, record->bytes, record->size);
}

bool tw_code_record_decode(struct tw_cursor *in, struct tw_code_record *out)
{
	if (!tw_cursor_left(in))
		return false;
	*out = (struct tw_code_record){ .change = tw_cursor_le(in, 4) };
	out->size = tw_cursor_le(in, 4);
	out->time = tw_cursor_le(in, 8);
	out->address = tw_cursor_le(in, 8);
	out->name = tw_cursor_string(in);
	if (out->change == TW_CODE_MOVED)
		out->old_address = tw_cursor_le(in, 8);
	else
		out->bytes = tw_cursor_take(in, out->size);
	return !in->overrun;
}
