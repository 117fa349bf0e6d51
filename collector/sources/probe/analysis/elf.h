/* elf.h: what patching needs to know of an ELF file besides its functions. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "image/image.h"

// The part of a loaded segment that the file holds.
struct tw_load_segment {
	uint64_t address, size;
	const uint8_t *bytes;
};

typedef TW_VEC(struct tw_load_segment) tw_load_segments;

// Also tells whether the image is linked at a fixed address. False when memory runs out.
bool tw_elf_load_segments(const struct tw_image *image, tw_load_segments *out, bool *absolute);
// Why none of its code may be patched, or null.
const char *tw_elf_unpatchable(const struct tw_image *image);

// Imported functions. Each is known by the pointer to its name, which lasts as long as the image.
struct tw_elf_imports {
	struct tw_map by_slot;   // of the GOT
	struct tw_map addressed; // a set: those whose address is in data, or is a constant in code
};

// False when memory runs out.
bool tw_elf_imports(const struct tw_image *image, struct tw_elf_imports *out);
void tw_elf_imports_free(struct tw_elf_imports *imports);

// Whether tw_elf_relocate sees all relocations. Packed ones keep their addends in place.
bool tw_elf_lists_relocations(const struct tw_image *image);
// `words` maps addresses to what the file holds there. This updates those that the loader sets to
// an address in the image.
void tw_elf_relocate(const struct tw_image *image, struct tw_map *words);
