/* places.h: remembers which function and which source line each run-time address lies in. */
#pragma once

#include "image/address_space/space.h"
#include "image/dwarf/source.h"

struct tw_place {
	const struct tw_view *view;
	uint64_t address;
	const char *function; // null if the address lies in no image
	uint64_t offset;      // from the start of its symbol
	bool inlined;
	struct tw_line line; // the file is null if it is unknown
};

#define TW_PLACES_KEPT (1 << 15)

// Set what is wanted, and zero the rest. Either choice reads debug info.
struct tw_places {
	bool lines, inlined;
	struct tw_place kept[TW_PLACES_KEPT];
};

void tw_place_look_up(const struct tw_places *places, struct tw_place *place);

// Its strings last as long as the images.
static inline struct tw_place tw_place_at(struct tw_places *places, const struct tw_view *view,
					  uint64_t address)
{
	struct tw_place *place = &places->kept[(address ^ address >> 15) % TW_PLACES_KEPT];
	if (place->address != address || place->view != view) {
		*place = (struct tw_place){ .view = view, .address = address };
		tw_place_look_up(places, place);
	}
	return *place;
}
