/* exports.h: which of a recording's libraries defines a function that was called by name. */
#pragma once

#include "base/map.h"
#include "recording/reader/recording.h"

struct tw_export {
	struct tw_image *image; // null if several files define the name, so that the loader chose
	uint64_t address;       // 0 for an ifunc, whose code the loader chose
};

// A zeroed one has read nothing yet.
struct tw_exports {
	TW_VEC(struct tw_export) list;
	struct tw_map by_name; // from a hash to 1 + an index
	bool read;
};

// `name` is mangled. `*out` is zeroed if no file defines it. False when memory runs out.
bool tw_exports_find(struct tw_exports *exports, const struct tw_recording *recording,
		     const char *name, struct tw_export *out);
void tw_exports_free(struct tw_exports *exports);
