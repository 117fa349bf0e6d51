/* relocations.h: the relocations that are applied when an image is loaded. Private to image/. */
#pragma once

#include "image/elf/state.h"

struct tw_relocation {
	uint64_t slot;
	const char *symbol; // the name whose address goes there, or null
	uint64_t address;   // else an address in this image
	bool is_ifunc;      // the slot gets what the resolver at `address` returns
};

// Visits the relocations until `visit` returns false, and then returns false. It goes backwards,
// because those for imported functions come last, after what may be a million others.
bool tw_each_relocation(const struct tw_image *image,
			bool (*visit)(void *context, const struct tw_relocation *relocation),
			void *context);
// What a slot of .got holds once the image is loaded. False if the address is not in .got.
bool tw_got_slot(struct tw_image *image, uint64_t slot, struct tw_relocation *out);
