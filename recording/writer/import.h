/* import.h: makes a recording from a raw PT trace and the code that it ran. */
#pragma once

#include "base/error.h"
#include "recording/format/metadata.h"

#include <stddef.h>

// Maps an ELF file's executable segments, shifted by `bias`. If `size` is set, maps that range of
// any file at `address` instead.
struct tw_import_image {
	const char *path;
	uint64_t bias;
	uint64_t offset, size, address;
};

struct tw_import {
	const char *trace;
	const struct tw_import_image *images;
	size_t image_count;
	struct tw_pt_setup pt; // `tsc`, `mtc` and `cyc` are detected from the trace
	bool has_mtc_period;
	uint64_t tsc_hz; // 0: unknown
};

bool tw_import(const struct tw_import *import, const char *path, FILE *notes, struct tw_error *err);
