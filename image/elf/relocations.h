/* relocations.h: the relocations that are applied when an image is loaded. Private to image/. */
#pragma once

#include "image/internal.h"

struct tw_relocation {
	uint64_t slot;
	const char *symbol; // the name whose address goes there, or null
	uint64_t address;   // else an address in this image
	bool is_ifunc;      // the slot gets what the resolver at `address` returns
};

// Visits them from the last to the first, until `visit` returns false, which is then returned.
// Those for functions in other files come last, after what may be a million others.
bool tw_each_relocation(const struct tw_image *image,
			bool (*visit)(void *context, const struct tw_relocation *relocation),
			void *context);
