/* symbolizer.h: maps run-time addresses to functions and source lines, with a cache. */
#pragma once

#include "image/address_space/space.h"
#include "image/dwarf/source.h"

// Its strings live as long as the images.
struct tw_addr_location {
	const struct tw_view *view;
	uint64_t address;
	const char *function; // null if the address lies in no image
	uint64_t offset;      // from the start of its symbol
	bool inlined;
	struct tw_line line; // the file is null if it is unknown
};

#define TW_SYMBOLIZER_SLOTS (1 << 15)

// Zero it, then set `lines` or `inlined` to look those up too, which reads debug info.
struct tw_symbolizer {
	bool lines, inlined;
	struct tw_addr_location cache[TW_SYMBOLIZER_SLOTS]; // direct-mapped
};

// Fills in the rest of a location from its `view` and `address`.
void tw_symbolize_uncached(const struct tw_symbolizer *symbolizer, struct tw_addr_location *out);

static inline struct tw_addr_location tw_symbolize(struct tw_symbolizer *symbolizer,
						   const struct tw_view *view, uint64_t address)
{
	struct tw_addr_location *slot =
		&symbolizer->cache[(address ^ address >> 15) % TW_SYMBOLIZER_SLOTS];
	if (slot->address != address || slot->view != view) {
		*slot = (struct tw_addr_location){ .view = view, .address = address };
		tw_symbolize_uncached(symbolizer, slot);
	}
	return *slot;
}
