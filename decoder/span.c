#include "decoder/span.h"

#include <string.h>

const char *tw_span_flag_name(unsigned bit)
{
	static const char *const names[TW_SPAN_PUBLIC_FLAGS] = {
		"tail",    "inlined",   "signal",  "unwound", "cut-start",
		"cut-end", "uncertain", "trigger", "has-gap",
	};
	return names[bit];
}

void tw_span_flags_text(uint32_t flags, const char *between, char text[TW_SPAN_FLAGS_TEXT])
{
	char *end = text;
	*end = '\0';
	for (unsigned bit = 0; bit < TW_SPAN_PUBLIC_FLAGS; bit++)
		if (flags >> bit & 1)
			end = stpcpy(stpcpy(end, end > text ? between : ""),
				     tw_span_flag_name(bit));
}
