#include "base/buffer.h"

#include "base/vec.h"

#include <stdarg.h>
#include <string.h>

uint8_t *tw_buffer_room(struct tw_buffer *buffer, size_t len)
{
	size_t wanted;
	if (buffer->failed || __builtin_add_overflow(buffer->len, len, &wanted) ||
	    (wanted > buffer->cap && !tw_vec_grow(&buffer->data, &buffer->cap, wanted, 1))) {
		buffer->failed = true;
		return NULL;
	}
	return buffer->data ? buffer->data + buffer->len : NULL;
}

void tw_buffer_add(struct tw_buffer *buffer, const void *bytes, size_t len)
{
	uint8_t *room = len ? tw_buffer_room(buffer, len) : NULL;
	if (!room)
		return;
	memcpy(room, bytes, len);
	buffer->len += len;
}

void tw_buffer_le(struct tw_buffer *buffer, uint64_t value, size_t width)
{
	tw_buffer_add(buffer, &value, width);
}

void tw_buffer_varint(struct tw_buffer *buffer, uint64_t value)
{
	uint8_t *room = tw_buffer_room(buffer, TW_VARINT_MAX);
	if (room)
		buffer->len += (size_t)(tw_put_varint(room, value) - room);
}

void tw_buffer_align(struct tw_buffer *buffer, size_t alignment)
{
	while (buffer->len % alignment && !buffer->failed)
		tw_buffer_le(buffer, 0, 1);
}

void tw_buffer_format(struct tw_buffer *buffer, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *text;
	int len = vasprintf(&text, format, args);
	va_end(args);
	if (len < 0) {
		buffer->failed = true;
		return;
	}
	tw_buffer_add(buffer, text, (size_t)len + 1);
	buffer->len -= !buffer->failed;
	free(text);
}

void tw_buffer_free(struct tw_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct tw_buffer){ 0 };
}

char *tw_asprintf(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *text;
	int len = vasprintf(&text, format, args);
	va_end(args);
	return len < 0 ? NULL : text;
}
