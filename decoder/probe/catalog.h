/* catalog.h: a probe recording's table of probes: their functions and their measured cost. */
#pragma once

#include "decoder/functions.h"
#include "decoder/probe/exports.h"
#include "recording/format/probe.h"

struct tw_catalog_entry {
	struct tw_object *object; // null if the recording has no mapping of it
	const char *image_name;
	const char *name; // of a zone or a library's function; else ""
	uint64_t address;
	uint64_t dropped_tsc; // when --max-overhead took its probes off, or 0
	uint32_t function;    // as tw_functions numbers it; 0 until it is asked for
	uint8_t skip;         // enum tw_skip
};

// Its names point into the recording.
struct tw_catalog {
	const struct tw_recording *recording;
	struct tw_exports exports;
	struct tw_probe_costs costs;
	bool has_drops;
	size_t blobs, objects; // of the recording, that have been read
	// By the function number in events; entry 0 is unused.
	TW_VEC(struct tw_catalog_entry) entries;
};

// `out` must be freed even if this fails.
bool tw_catalog_read(const struct tw_recording *recording, struct tw_catalog *out,
		     struct tw_error *err);
// Reads what a live recording has gained. A zeroed catalog has read nothing.
bool tw_catalog_update(struct tw_catalog *catalog, const struct tw_recording *recording,
		       struct tw_error *err);
void tw_catalog_free(struct tw_catalog *catalog);

// Maps an event's function number to one of `functions`; TW_FUNCTION_UNKNOWN if it is invalid.
bool tw_catalog_function(struct tw_catalog *catalog, struct tw_functions *functions,
			 uint32_t number, uint32_t *out, struct tw_error *err);

// Fails unless a blob is of a version that this release can read.
bool tw_probe_check_version(const struct tw_recording *recording, const struct tw_blob *blob,
			    struct tw_error *err);
