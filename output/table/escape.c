/* escape.c: escapes untrusted text for CSV, JSON and DOT. */
#include "output/table/escape.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <string.h>

void tw_escape_csv(struct tw_buffer *out, const char *text)
{
	tw_cleanup(tw_free) char *shown = tw_text_printable(text);
	if (!shown) {
		out->failed = true;
		return;
	}
	// In many locales a spreadsheet also splits fields at semicolons.
	size_t quotes = strpbrk(shown, "\",;") != NULL;
	tw_buffer_add(out, "\"", quotes);
	if (*shown && strchr("=+-@", *shown))
		tw_buffer_add(out, "'", 1);
	for (const char *at = shown; *at; at++)
		tw_buffer_add(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
	tw_buffer_add(out, "\"", quotes);
}

void tw_escape_json(struct tw_buffer *out, const char *text)
{
	tw_buffer_add(out, "\"", 1);
	while (*text) {
		uint32_t code = 0;
		size_t len = tw_utf8_next(text, &code);
		if (!len)
			tw_buffer_format(out, "\\\\x%02x", (uint8_t)*text);
		else if (code == '"' || code == '\\')
			tw_buffer_format(out, "\\%c", *text);
		else if (tw_is_harmful(code)) // JSON is often read in a terminal too
			tw_buffer_format(out, "\\u%04x", code);
		else
			tw_buffer_add(out, text, len);
		text += len ? len : 1;
	}
	tw_buffer_add(out, "\"", 1);
}

void tw_escape_dot(struct tw_buffer *out, const char *text)
{
	tw_cleanup(tw_free) char *shown = tw_text_printable(text);
	out->failed |= !shown;
	for (const char *at = shown; at && *at; at++) {
		if (*at == '"' || *at == '\\')
			tw_buffer_add(out, "\\", 1);
		// Graphviz expands entities in labels.
		tw_buffer_add(out, *at == '&' ? "&amp;" : at, *at == '&' ? 5 : 1);
	}
}
