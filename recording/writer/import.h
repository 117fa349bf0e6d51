/* import.h: makes a recording of a bare PT trace and the code that it ran. */
#pragma once

#include "base/error.h"
#include "recording/format/metadata.h"

#include <stddef.h>

// An ELF file's executable segments, moved by `bias`; or, with a size, that part of any file.
struct tw_import_image {
	const char *path;
	uint64_t bias;
	uint64_t offset, size, address;
};

struct tw_import {
	const char *trace;
	const struct tw_import_image *images;
	size_t image_count;
	struct tw_pt_setup pt; // which timing packets there are is read from the trace
	bool has_mtc_period;
	uint64_t tsc_hz; // 0: unknown
};

bool tw_import(const struct tw_import *import, const char *path, FILE *notes, struct tw_error *err);
