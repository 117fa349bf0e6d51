/* entries.h: lists and removes what tickwise has stored in the build-id cache.
 *
 * Invariant: only files directly inside tickwise's own entries are removed, and no link is followed
 * to find them. What perf has stored is left alone. */
#pragma once

#include "base/vec.h"
#include "image/elf/build_id.h"

#include <time.h>

// One image, with its debug files.
struct tw_cache_entry {
	struct tw_build_id_text id;
	char *name; // the image's path when it was stored, or null; untrusted
	uint64_t bytes;
	struct timespec used; // when it was last recorded or read
	bool has_debug_files;
	bool is_needed; // set by the caller, to keep it
	bool is_surplus;
};

struct tw_cache_listing {
	char *folder;
	TW_VEC(struct tw_cache_entry) entries; // the last used first
};

// `out` must be zeroed, and be freed even after a failure.
bool tw_cache_list(struct tw_cache_listing *out, struct tw_error *err);
void tw_cache_listing_free(struct tw_cache_listing *listing);

// Sets `is_surplus` on the entries last used before `oldest`, and then on the least recently used
// ones, until the rest take at most `max_bytes` or all of them are needed.
void tw_cache_choose_surplus(struct tw_cache_listing *listing, time_t oldest, uint64_t max_bytes);
bool tw_cache_remove_surplus(const struct tw_cache_listing *listing, struct tw_error *err);
