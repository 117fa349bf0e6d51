/* source_location.h: where an instruction comes from, as the program's author sees it. */
#pragma once

#include "image/dwarf/source.h"

struct tw_whereabouts {
	struct tw_line line; // the innermost; the file is null if it is unknown
	const char *inlined; // the innermost inlined function, or null
	// The same past any inlined code of the language's own library: for v[i], where v is
	// indexed.
	struct tw_line own_line;
	const char *own_function; // inlined or not; never null
	const char *library;      // the library's function that is called there, or null
};

struct tw_whereabouts tw_whereabouts_of(struct tw_image *image, uint64_t address);
