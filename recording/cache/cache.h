/* cache.h: stores images in perf's build-id cache, where perf and tickwise both look.
 *
 * Invariant: a stored image is an independent copy. perf stores hard links, which change when the
 * original is rewritten in place, so any that are met are replaced by copies. */
#pragma once

#include "image/image.h"

// The file name that perf expects within an image's cache entry: "vdso" or "elf".
const char *tw_cache_leaf(const char *name);

// Stores the image. Sets `*id` to the id to record for it, even if storing fails.
bool tw_cache_add(const struct tw_image *image, struct tw_build_id *id, struct tw_error *err);
