/* pages.h: a growing array of zeroed bytes, for columns of millions of rows.
 *
 * It is mapped, so growing copies nothing, and a part that is never written takes no memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A zeroed one is empty.
struct tw_pages {
	uint8_t *data;
	size_t size;
};

// False when memory runs out.
bool tw_pages_grow(struct tw_pages *pages, size_t wanted);

static inline bool tw_pages_reserve(struct tw_pages *pages, size_t wanted)
{
	return wanted <= pages->size || tw_pages_grow(pages, wanted);
}

void tw_pages_free(struct tw_pages *pages);
