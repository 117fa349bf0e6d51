/* text.h: escapes untrusted text, so that it cannot control a terminal or a shell. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// The length of the valid UTF-8 character that starts `text`, with its code point; else 0.
size_t tw_utf8_next(const char *text, uint32_t *code);

// Whether it is a control character, a line separator or a bidirectional override.
bool tw_is_harmful(uint32_t code);

// Writes text for a terminal: control characters, direction overrides and invalid UTF-8 become
// \xNN. Both return the columns that it takes.
size_t tw_text_print(FILE *stream, const char *text);
size_t tw_text_width(const char *text);

// A copy as tw_text_print shows it, so valid UTF-8 on one line. Null when memory runs out.
char *tw_text_printable(const char *text);

// Writes one word of a command that is safe to paste into a shell.
void tw_text_print_word(FILE *stream, const char *text);

// Whether tw_text_print would escape nothing.
bool tw_text_is_printable(const char *text);
