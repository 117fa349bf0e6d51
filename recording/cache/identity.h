/* identity.h: telling whether a file holds the code that ran.
 *
 * A file is known by its build-id. One that has none, or whose build-id already stands for other
 * code, is known by a content id: checksums of its bytes, and their number. */
#pragma once

#include "image/image.h"

struct tw_build_id tw_content_id(const void *bytes, size_t len);

bool tw_is_elf(const uint8_t *bytes, size_t len);
// Opens a file as ELF, or else as bare code.
bool tw_code_open(const char *name, const char *path, const struct tw_search *search,
		  struct tw_image **out, struct tw_error *err);
// The image in a file, if `id` stands for its code; else null. A debug file does not count, nor
// one that is cut off.
struct tw_image *tw_code_open_known(const char *name, const char *path, struct tw_build_id id,
				    const struct tw_search *search);

// Stripping a file does not change its code.
bool tw_same_code(const struct tw_image *a, const struct tw_image *b);
