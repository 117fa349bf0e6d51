/* source.h: from code addresses to source lines and inlined functions, through DWARF or
 * Go's own tables.
 *
 * Each compilation unit is read when an address in it is first asked for. */
#pragma once

#include "base/sort.h"
#include "image/symbols/symbols.h"

bool tw_image_has_debug_info(struct tw_image *image);
// If the image has no debug info, warns once, on its tw_search's stream, and says how to get some.
void tw_image_note_no_debug_info(struct tw_image *image);

// Another file that holds some of an image's debug info. `leaf` is its name in the cache and in
// bundles: "debug", "debug-shared" for dwz's, "dwp", or a unit's id and ".dwo".
struct tw_debug_part {
	char leaf[24];
	const char *path; // lasts as long as the image
};

typedef TW_VEC(struct tw_debug_part) tw_debug_parts;

// Appends all that are found. False when memory runs out.
bool tw_image_debug_parts(struct tw_image *image, tw_debug_parts *out);

// The innermost line, so inside any inlined function. False if there is none.
bool tw_image_line_at(struct tw_image *image, uint64_t address, struct tw_line *out);

// The innermost copy at an address, or null. The answer is the same up to, but not at, `*end`.
const struct tw_inlined *tw_image_inlined_at(struct tw_image *image, uint64_t address,
					     uint64_t *end);

// Whether `func`, as the user typed it, selects this copy. Its parents are not considered.
bool tw_inlined_matches(const struct tw_inlined *copy, const char *func);

// These two read every unit. The first gives the entry addresses of all inlined copies of `func`.
bool tw_image_find_inlined(struct tw_image *image, const char *func, tw_addresses *out,
			   struct tw_error *err);
// The first address of a line in each function, or inlined copy, that has code for it. `file` may
// lack its folders.
bool tw_image_find_line(struct tw_image *image, const char *file, uint32_t line, tw_addresses *out,
			struct tw_error *err);
