/* escape.h: untrusted text as an inert value of CSV, JSON or DOT. */
#pragma once

#include "base/buffer.h"

// One field. It shows as in a terminal, and a spreadsheet does not take it for a formula.
void tw_escape_csv(struct tw_buffer *out, const char *text);

// One string, with its quotes. JSON cannot hold a byte that is not UTF-8, so that becomes \xNN.
void tw_escape_json(struct tw_buffer *out, const char *text);

// Part of a quoted label of Graphviz, without the quotes.
void tw_escape_dot(struct tw_buffer *out, const char *text);
