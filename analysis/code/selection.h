/* selection.h: finds the functions that FUNC stands for among the code that ran. */
#pragma once

#include "analysis/code/listing.h"
#include "base/map.h"

// Set the first three fields, and zero the rest.
struct tw_selection {
	const char *func;
	bool inlined;
	tw_listings *listings;
	struct tw_map verdicts; // for a symbol or an inlined copy, by its pointer
	struct tw_map indexes;  // from a function's symbol, by its pointer, to its listing plus one
};

// Adds a listing for each, with only its parts and runs filled in. False when memory runs out.
bool tw_select(struct tw_selection *selection, const struct tw_code_ranges *runs);
// Whether an address lies in an inlined copy of FUNC.
bool tw_selection_covers_copy(struct tw_selection *selection, struct tw_image *image,
			      uint64_t address);
void tw_selection_free(struct tw_selection *selection);
