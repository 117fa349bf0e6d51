/* buffer.h: a growable byte buffer. A zeroed one is empty.
 *
 * When memory runs out, `failed` is set and stays set, and further bytes are dropped, so a writer
 * may build a whole record and check once. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct tw_buffer {
	uint8_t *data;
	size_t len, cap;
	bool failed;
};

// Room for `len` more bytes, or null. The caller fills some and adds their number to `len`.
uint8_t *tw_buffer_room(struct tw_buffer *buffer, size_t len);
void tw_buffer_add(struct tw_buffer *buffer, const void *bytes, size_t len);
// Appends a little-endian integer of `width` bytes, at most 8.
void tw_buffer_le(struct tw_buffer *buffer, uint64_t value, size_t width);
// Appends an unsigned LEB128 number.
void tw_buffer_varint(struct tw_buffer *buffer, uint64_t value);
// Appends zeros up to a multiple of `alignment`.
void tw_buffer_align(struct tw_buffer *buffer, size_t alignment);
// Leaves a NUL after the text, which `len` does not count.
tw_printf(2) void tw_buffer_format(struct tw_buffer *buffer, const char *format, ...);
void tw_buffer_free(struct tw_buffer *buffer);

// Formats into a new string, which the caller frees. Null when memory runs out.
tw_printf(1) char *tw_asprintf(const char *format, ...);

#define TW_VARINT_MAX 10 // bytes

// Writes an unsigned LEB128 number, and returns its end.
static inline uint8_t *tw_put_varint(uint8_t *out, uint64_t value)
{
	if (__builtin_expect(value < 1 << 14, 1)) {
		// For time deltas, a branch on one byte or two would be mispredicted often.
		unsigned more = value >= 0x80;
		out[0] = (uint8_t)(value | more << 7);
		out[1] = (uint8_t)(value >> 7);
		return out + 1 + more;
	}
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}
