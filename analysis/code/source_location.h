/* source_location.h: the source line and function of an instruction, in the user's own code. */
#pragma once

#include "image/dwarf/source.h"

struct tw_source_location {
	struct tw_line line; // the innermost; the file is null if it is unknown
	const char *inlined; // the innermost inlined function, or null
	// The same outside any inlined standard library code: for v[i], the line that indexes v.
	struct tw_line user_line;
	const char *user_function; // inlined or not; never null
	const char *library;       // the library's function that is called there, or null
};

struct tw_source_location tw_source_location_at(struct tw_image *image, uint64_t address);
