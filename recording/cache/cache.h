/* cache.h: keeps images in perf's build-id cache, where both perf and we find them again.
 *
 * Invariant: what we keep is a copy of its own. perf keeps hard links, which change when the
 * original is rewritten in place, so we replace those that we meet. */
#pragma once

#include "image/image.h"

// "vdso" or "elf": the name under which perf seeks an image in its entry of the cache.
const char *tw_cache_leaf(const char *name);

// Gives the id under which the image can be found, even if keeping it then fails.
bool tw_cache_keep(const struct tw_image *image, struct tw_build_id *id, struct tw_error *err);
