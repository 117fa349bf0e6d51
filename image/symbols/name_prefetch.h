/* name_prefetch.h: for loops that read the name of each symbol. Private to image/symbols.
 *
 * Symbols are sorted by address and their names are not, so each name would be a cache miss. */
#pragma once

#include "base/table.h"
#include "image/types.h"

// If it were not inlined early, gcc would drop the call as having no effect.
static inline __attribute__((always_inline)) void tw_prefetch_name(const struct tw_symbol *symbols,
								   size_t count, size_t current)
{
	enum { AHEAD = 16 };
	if (current + AHEAD >= count)
		return;
	uintptr_t name = (uintptr_t)symbols[current + AHEAD].name;
	if (name) {
		__builtin_prefetch((const void *)name);
		__builtin_prefetch((const void *)(name + TW_CACHE_LINE));
	}
}
