/* escape.h: escapes untrusted text for CSV, JSON and DOT. */
#pragma once

#include "base/buffer.h"

// One field. Control characters become \xNN, and a ' goes before what would start a formula.
void tw_escape_csv(struct tw_buffer *out, const char *text);

// One string, with its quotes. JSON cannot hold a byte that is not UTF-8, so that becomes \xNN.
void tw_escape_json(struct tw_buffer *out, const char *text);

// Part of a quoted label of Graphviz, without the quotes.
void tw_escape_dot(struct tw_buffer *out, const char *text);
