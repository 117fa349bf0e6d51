/* identity.h: checks that a file holds the code that was traced.
 *
 * A file is identified by its build-id. If it has none, or the cache has different code under that
 * build-id, it is identified by a content id: two checksums and its size. */
#pragma once

#include "image/image.h"

struct tw_build_id tw_content_id(const void *bytes, size_t len);
bool tw_is_content_id(struct tw_build_id id);

bool tw_is_elf(const uint8_t *bytes, size_t len);
// Opens a file as ELF, or else as raw machine code.
bool tw_code_open(const char *name, const char *path, const struct tw_search *search,
		  struct tw_image **out, struct tw_error *err);
// Opens the file if `id` identifies it and it has all its code, which a debug file or a truncated
// one does not. Otherwise null.
struct tw_image *tw_code_open_checked(const char *name, const char *path, struct tw_build_id id,
				      const struct tw_search *search);

// Compares only executable segments, so a stripped file equals its original.
bool tw_same_code(const struct tw_image *a, const struct tw_image *b);
