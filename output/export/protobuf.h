/* protobuf.h: writes the wire format of protocol buffers. */
#pragma once

#include "base/buffer.h"

#include <string.h>

enum tw_wire { TW_WIRE_VARINT = 0, TW_WIRE_FIXED64 = 1, TW_WIRE_BYTES = 2 };

// The tw_put_ functions write to memory that is known to have room, and return the new end.
static inline uint8_t *tw_put_field(uint8_t *out, unsigned field, uint64_t value)
{
	return tw_put_varint(tw_put_varint(out, field << 3 | TW_WIRE_VARINT), value);
}

static inline uint8_t *tw_put_double(uint8_t *out, unsigned field, double value)
{
	return mempcpy(tw_put_varint(out, field << 3 | TW_WIRE_FIXED64), &value, sizeof(value));
}

// Begins a message of under 128 bytes. Returns the start of its body, which tw_put_close needs.
static inline uint8_t *tw_put_open(uint8_t *out, unsigned field)
{
	return tw_put_varint(out, field << 3 | TW_WIRE_BYTES) + 1;
}

static inline uint8_t *tw_put_close(uint8_t *start, uint8_t *end)
{
	start[-1] = (uint8_t)(end - start);
	return end;
}

// The tw_proto_ functions append to a buffer.
void tw_proto_number(struct tw_buffer *out, unsigned field, uint64_t value);
void tw_proto_text(struct tw_buffer *out, unsigned field, const char *text);

// Whatever is appended between these two becomes a length-delimited field, of any length.
size_t tw_proto_open(struct tw_buffer *out, unsigned field);
void tw_proto_close(struct tw_buffer *out, size_t opened);
