/* cache.h: stores images in perf's build-id cache, where perf and tickwise both look.
 *
 * Invariant: a stored image is an independent copy. perf stores hard links, which change when the
 * original is rewritten in place, so any that are met are replaced by copies. */
#pragma once

#include "image/image.h"
#include "image/kernel/kcore.h"

// Where the link for each of our entries leads, and the file there that has the image's path.
#define TW_CACHE_LINK_PREFIX "../../tickwise/"
#define TW_CACHE_NAME_LEAF "name"

// The file name that perf expects within an image's cache entry: "vdso" or "elf".
const char *tw_cache_leaf(const char *name);

// Stores the image. Sets `*id` to the id to record for it, even if storing fails.
bool tw_cache_add(const struct tw_image *image, struct tw_build_id *id, struct tw_error *err);
// Stores the other files that hold its debug info, beside the image that has this id.
bool tw_cache_add_debug_files(struct tw_image *image, struct tw_build_id id, struct tw_error *err);
// Stores the files of a copy of the kernel in one entry. Gives its id, the content id of the text.
bool tw_cache_add_kernel(const struct tw_buffer files[TW_KCORE_FILES], struct tw_build_id *id,
			 struct tw_error *err);
// Sets the time by which `tickwise cache` trims. A null root is this user's cache.
void tw_cache_mark_used(const char *root, struct tw_build_id id);
