/* source_text.h: the text of source lines, from files that are read on first use. */
#pragma once

#include "base/file.h"
#include "base/map.h"
#include "image/dwarf/source.h"
#include "image/types.h"

struct tw_source_file {
	struct tw_mapped bytes;
	TW_VEC(size_t) lines; // the offset of each
};

// Set the first two fields, and zero the rest.
struct tw_sources {
	struct tw_search search; // its folders are tried before the path that the compiler saw
	uint64_t recorded_ns;    // on CLOCK_REALTIME; a file that changed later gets a warning
	struct tw_map indexes;   // from the hash of a path to its file plus one
	TW_VEC(struct tw_source_file) files;
};

struct tw_source_text {
	char text[200]; // without its indentation; empty if the line cannot be read
};

struct tw_source_text tw_source_text(struct tw_sources *sources, struct tw_line line);
void tw_sources_free(struct tw_sources *sources);
