/* exports.h: finds which of a recording's libraries exports a symbol. */
#pragma once

#include "base/map.h"
#include "recording/reader/recording.h"

struct tw_exported_function {
	struct tw_image *image; // null if several files define it, so the dynamic linker chose
	uint64_t address;       // 0 for an ifunc, whose target is chosen at run time
};

// Zero it before use. The dynamic symbols of all images are read at the first look-up.
struct tw_exports {
	TW_VEC(struct tw_exported_function) list;
	struct tw_map by_name; // from a hash to 1 + an index
	bool read;
};

// `name` is mangled. `*out` is zeroed if no file defines it. False when memory runs out.
bool tw_exports_find(struct tw_exports *exports, const struct tw_recording *recording,
		     const char *name, struct tw_exported_function *out);
void tw_exports_free(struct tw_exports *exports);
