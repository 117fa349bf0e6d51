#include "output/export/protobuf.h"

void tw_proto_number(struct tw_buffer *out, unsigned field, uint64_t value)
{
	tw_buffer_varint(out, field << 3 | TW_WIRE_VARINT);
	tw_buffer_varint(out, value);
}

void tw_proto_text(struct tw_buffer *out, unsigned field, const char *text)
{
	size_t opened = tw_proto_open(out, field);
	tw_buffer_add(out, text, strlen(text));
	tw_proto_close(out, opened);
}

size_t tw_proto_open(struct tw_buffer *out, unsigned field)
{
	tw_buffer_varint(out, field << 3 | TW_WIRE_BYTES);
	return out->len;
}

void tw_proto_close(struct tw_buffer *out, size_t opened)
{
	uint8_t prefix[TW_VARINT_MAX];
	size_t len = out->len - opened;
	size_t width = (size_t)(tw_put_varint(prefix, len) - prefix);
	if (!tw_buffer_room(out, width))
		return;
	memmove(out->data + opened + width, out->data + opened, len);
	memcpy(out->data + opened, prefix, width);
	out->len += width;
}
