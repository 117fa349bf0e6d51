/* package.h: takes a unit out of a DWARF package (.dwp), as the .dwo file that it once was.
 *
 * libdw reads packages only since 0.191, and only beside the program. This reads version 5 of their
 * index (DWARF 5, section 7.3.5), and GNU's version 2. Private to image/dwarf. */
#pragma once

#include "base/map.h"
#include "image/elf/sections.h"

enum { TW_PACKAGE_SECTIONS = 9 }; // the highest DW_SECT_ code, plus one

struct tw_package {
	struct tw_elf elf;
	struct tw_map rows; // from a unit's id to its row in the index, counted from 1
	uint32_t version, columns;
	struct tw_cursor offsets, sizes; // the index's tables; row 0 has DW_SECT_ codes
	struct tw_cursor sections[TW_PACKAGE_SECTIONS]; // by code; the first is .debug_str.dwo
	struct tw_buffer storage[TW_PACKAGE_SECTIONS + 1];
};

// `out` must be zeroed, and be closed even after a failure. False if the file is no package.
bool tw_package_open(const char *path, struct tw_package *out);
void tw_package_close(struct tw_package *package);

// Adds the unit's sections. False if it is not in the package, or is damaged.
bool tw_package_extract(const struct tw_package *package, uint64_t id, struct tw_elf_builder *out);
