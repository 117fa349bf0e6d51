/* json.h: appends the values of a JSON document. Each takes a key, which is null inside an array,
 * and writes the comma before it if one is due. */
#pragma once

#include "base/buffer.h"

// `start` is "{" or "[".
void tw_json_open(struct tw_buffer *out, const char *key, const char *start);
void tw_json_close(struct tw_buffer *out, const char *end);
// Untrusted text, in its printable form. Null is written as "".
void tw_json_text(struct tw_buffer *out, const char *key, const char *text);
void tw_json_bool(struct tw_buffer *out, const char *key, bool value);
void tw_json_number(struct tw_buffer *out, const char *key, int64_t value);
// As a string, for a number that may not fit a double.
void tw_json_big_number(struct tw_buffer *out, const char *key, uint64_t value);
// The keys "file" and "line".
void tw_json_place(struct tw_buffer *out, const char *file, uint32_t line);
