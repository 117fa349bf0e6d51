#include "base/text.h"

#include "base/vec.h"

#include <ctype.h>
#include <string.h>

size_t tw_utf8_next(const char *text, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	*code = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;
	size_t len = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	uint32_t value = bytes[0] & (0x7f >> len);
	for (size_t i = 1; i < len; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3f);
	}
	if (value < least[len] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
		return 0;
	*code = value;
	return len;
}

bool tw_is_harmful(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

// The length of the character that starts `text`, or 0 if its first byte must be escaped.
static size_t harmless_len(const char *text)
{
	uint32_t code;
	size_t len = tw_utf8_next(text, &code);
	return tw_is_harmful(code) ? 0 : len;
}

bool tw_text_is_printable(const char *text)
{
	for (size_t len; (len = harmless_len(text));)
		text += len;
	return !*text;
}

size_t tw_text_print(FILE *stream, const char *text)
{
	size_t columns = 0;
	while (*text) {
		const char *end = text;
		for (size_t len; (len = harmless_len(end)); end += len)
			columns++;
		if (stream)
			fwrite(text, 1, end - text, stream);
		if (!*end)
			break;
		if (stream)
			fprintf(stream, "\\x%02x", (uint8_t)*end);
		columns += 4;
		text = end + 1;
	}
	return columns;
}

size_t tw_text_width(const char *text)
{
	return tw_text_print(NULL, text);
}

char *tw_text_printable(const char *text)
{
	char *copy = NULL;
	size_t len;
	FILE *stream = open_memstream(&copy, &len);
	if (!stream)
		return NULL;
	tw_text_print(stream, text);
	bool failed = ferror(stream);
	if (fclose(stream) || failed) {
		free(copy);
		return NULL;
	}
	return copy;
}

void tw_text_print_word(FILE *stream, const char *text)
{
	bool plain = *text && *text != '=';
	bool harmless = true;
	for (const char *at = text; *at; at += TW_MAX(harmless_len(at), 1)) {
		plain &= isalnum((unsigned char)*at) || strchr("_-+=/.,:@%", *at);
		harmless &= harmless_len(at) > 0;
	}
	if (plain) {
		fputs(text, stream);
		return;
	}
	// Only $'...' can spell a control character without sending it to the terminal. Quotes are
	// escaped by number there, so that a shell which lacks $'...' still sees one inert word.
	fputs(harmless ? "'" : "$'", stream);
	for (; *text; text++) {
		if (!harmless && (!isprint((unsigned char)*text) || strchr("'\\", *text)))
			fprintf(stream, "\\x%02x", (uint8_t)*text);
		else if (*text == '\'')
			fputs("'\\''", stream);
		else
			fputc(*text, stream);
	}
	fputc('\'', stream);
}
