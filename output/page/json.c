#include "output/page/json.h"

#include "output/export/labels.h"

#include <inttypes.h>
#include <string.h>

void tw_json_open(struct tw_buffer *out, const char *key, const char *start)
{
	if (out->len && out->data[out->len - 1] != '[' && out->data[out->len - 1] != '{')
		tw_buffer_add(out, ",", 1);
	if (key)
		tw_buffer_format(out, "\"%s\":", key);
	tw_buffer_add(out, start, strlen(start));
}

void tw_json_close(struct tw_buffer *out, const char *end)
{
	tw_buffer_add(out, end, strlen(end));
}

void tw_json_text(struct tw_buffer *out, const char *key, const char *text)
{
	tw_json_open(out, key, "");
	tw_add_json(out, text ? text : "");
}

void tw_json_bool(struct tw_buffer *out, const char *key, bool value)
{
	tw_json_open(out, key, value ? "true" : "false");
}

void tw_json_number(struct tw_buffer *out, const char *key, int64_t value)
{
	tw_json_open(out, key, "");
	tw_buffer_format(out, "%" PRId64, value);
}

void tw_json_big_number(struct tw_buffer *out, const char *key, uint64_t value)
{
	tw_json_open(out, key, "");
	tw_buffer_format(out, "\"%" PRIu64 "\"", value);
}

void tw_json_place(struct tw_buffer *out, const char *file, uint32_t line)
{
	tw_json_text(out, "file", file);
	tw_json_number(out, "line", line);
}
