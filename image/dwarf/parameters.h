/* parameters.h: where a function's parameters are at its first instruction. Private to image/.
 *
 * DWARF says so for optimised code. For other code it gives only the place in the frame to which
 * the prologue copies them, so the rules of the System V ABI are applied to their types. */
#pragma once

#include "image/dwarf/types.h"
#include "image/registers.h"

struct tw_parameter {
	const char *name; // may be null
	Dwarf_Die type;
	// Its two eightbytes; or if `in_memory`, the first holds its address, less `offset`.
	enum tw_call_register registers[2];
	bool in_memory;
	uint64_t offset;
	const char *missing; // why it cannot be read, as in "is optimised out"; or null
};

struct tw_signature {
	TW_VEC(struct tw_parameter) parameters; // for the caller to free
	struct tw_parameter result;
};

// Call it under the image's lock. False if no debug info describes a function that starts there.
bool tw_signature_read(struct tw_image *image, uint64_t entry, struct tw_signature *out);
