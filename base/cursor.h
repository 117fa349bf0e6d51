/* cursor.h: bounds-checked reading of untrusted little-endian bytes.
 *
 * Invariant: pos <= len. A read that does not fit moves nothing, gives zero or null, and sets
 * `overrun`, which stays set, so a parser may read a whole record and check once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct tw_cursor {
	const uint8_t *data;
	size_t pos, len;
	bool overrun;
};

static inline struct tw_cursor tw_cursor_over(const void *data, size_t len)
{
	return (struct tw_cursor){ .data = data, .len = len };
}

static inline size_t tw_cursor_left(const struct tw_cursor *cur)
{
	return cur->len - cur->pos;
}

static inline const uint8_t *tw_cursor_take(struct tw_cursor *cur, uint64_t len)
{
	if (len > tw_cursor_left(cur) || !cur->data) {
		cur->overrun |= len > 0;
		return NULL;
	}
	cur->pos += len;
	return cur->data + cur->pos - len;
}

// Takes the next `len` bytes as a cursor of their own, which is empty on overrun.
static inline struct tw_cursor tw_cursor_slice(struct tw_cursor *cur, uint64_t len)
{
	const uint8_t *bytes = tw_cursor_take(cur, len);
	return tw_cursor_over(bytes, bytes ? len : 0);
}

// Copies the next `size` bytes. On overrun it returns false and leaves `out` alone.
static inline bool tw_cursor_read(struct tw_cursor *cur, void *out, size_t size)
{
	const uint8_t *bytes = tw_cursor_take(cur, size);
	if (bytes)
		memcpy(out, bytes, size);
	return bytes;
}

// Reads an unsigned integer of `width` bytes, at most 8.
static inline uint64_t tw_cursor_le(struct tw_cursor *cur, size_t width)
{
	uint64_t value = 0;
	tw_cursor_read(cur, &value, width);
	return value;
}

// Reads an unsigned LEB128 number of up to 64 bits.
static inline uint64_t tw_cursor_varint(struct tw_cursor *cur)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint64_t byte = tw_cursor_le(cur, 1);
		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cur->overrun = true;
	return 0;
}

// A NUL-terminated string; "" on overrun.
static inline const char *tw_cursor_string(struct tw_cursor *cur)
{
	size_t left = tw_cursor_left(cur);
	size_t len = left ? strnlen((const char *)cur->data + cur->pos, left) : 0;
	const uint8_t *text = tw_cursor_take(cur, len + 1);
	return text ? (const char *)text : "";
}
