/* elf.h: what patching needs to know of an ELF file besides its functions. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "image/image.h"

// The part of a loaded segment that the file holds.
struct tw_load {
	uint64_t address, size;
	const uint8_t *bytes;
};

typedef TW_VEC(struct tw_load) tw_loads;

// False when memory runs out.
bool tw_linked_loads(const struct tw_image *image, tw_loads *out);
// Whether it is linked for one address.
bool tw_linked_absolute(const struct tw_image *image);
// Why none of its code may be patched, or null.
const char *tw_linked_obstacle(const struct tw_image *image);
// From the address of each GOT slot of a function that another image defines, to a pointer to its
// name, which lasts as long as the image. False when memory runs out.
bool tw_linked_imports(const struct tw_image *image, struct tw_map *out);
