/* units.h: an image's DWARF, as compilation units that are found by address. Private to image/. */
#pragma once

#include "base/map.h"
#include "image/dwarf/package.h"
#include "image/dwarf/source.h"
#include "image/elf/state.h"

#include <elfutils/libdw.h>

// From `address` up to the next range's, `copy` is the innermost inlined copy.
struct tw_inlined_range {
	uint64_t address;
	const struct tw_inlined *copy; // or null
};

struct tw_compile_unit {
	Dwarf_Die root;
	Dwarf_Die contents; // for split.h, which sets it on first use
	atomic_bool inlined_read;
	TW_VEC(struct tw_inlined) copies;
	TW_VEC(struct tw_inlined_range) innermost;
};

struct tw_unit_range {
	uint64_t start, end;
	size_t unit;
};

// A file's DWARF sections, uncompressed and writable. .debug_str ends in spare bytes, for split.c.
enum { TW_SPARE_STRING_BYTES = 32 };
struct tw_dwarf_copy {
	struct tw_elf_builder sections;
	struct tw_elf elf; // closed if libdw reads the file itself
};

struct tw_units {
	Dwarf *dwarf, *shared;
	struct tw_elf shared_file; // the .gnu_debugaltlink file, made by dwz
	char *shared_path;
	struct tw_dwarf_copy copy, shared_copy;
	struct tw_package package;
	char *package_path;
	bool package_sought;
	TW_VEC(struct tw_compile_unit) units;
	TW_VEC(struct tw_unit_range) ranges; // by address, never overlapping
	// These grow under the lock.
	struct tw_map paths;   // from libdw's name of a source file to its full path
	struct tw_map names;   // from a function's DIE to its name
	struct tw_map parents; // from a DIE to the namespace, type or function around it
};

// Never null.
struct tw_units *tw_image_units(struct tw_image *image);
// The unit for an address, or null. The answer is the same up to, but not at, `*end`.
struct tw_compile_unit *tw_units_find(struct tw_units *units, uint64_t address, uint64_t *end);

// The rest are called under the image's lock.

// `path` as seen from the folder in which the unit was compiled. The caller frees it.
char *tw_unit_full_path(Dwarf_Die *root, const char *path);
// The full path of a file that the DIE's unit names.
const char *tw_units_path(struct tw_image *image, Dwarf_Die *die, const char *file);

// Visits the DIEs below a root in order, those at the top with depth 0. `visit` says whether to
// enter one.
enum { TW_MAX_DIE_DEPTH = 512 };
void tw_walk_dies(Dwarf_Die *root, bool (*visit)(void *context, Dwarf_Die *die, size_t depth),
		  void *context);

// Fills in the names and the declaration of the function that a DIE is a copy of.
void tw_describe_origin(struct tw_image *image, Dwarf_Die *die, struct tw_inlined *out);
// The file and line in a pair of attributes, such as DW_AT_call_file and DW_AT_call_line. The file
// is "" if it is unknown.
struct tw_line tw_die_location(struct tw_image *image, Dwarf_Die *die, unsigned file_attribute,
			       unsigned line_attribute);
