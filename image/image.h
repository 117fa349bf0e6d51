/* image.h: opens an ELF file, for its code and its symbols.
 *
 * Addresses are the file's own virtual addresses, as objdump shows them. Symbols and debug info are
 * read on first use. Every function that takes an open image is thread-safe, and what it returns
 * lasts as long as the image. */
#pragma once

#include "image/elf/code.h"
#include "image/elf/debug_file.h"
#include "image/symbols/match.h"
#include "image/symbols/symbols.h"

// `name` is the path that the traced program knew, `path` the file that holds those bytes now,
// which must be ELF for x86. `search` may be null.
bool tw_image_open(const char *name, const char *path, const struct tw_search *search,
		   struct tw_image **out, struct tw_error *err);
// Copies the bytes. If they are not ELF, they are raw code whose addresses are its offsets.
bool tw_image_open_bytes(const char *name, const void *bytes, size_t len, struct tw_image **out,
			 struct tw_error *err);
// The name and the bytes of `code` must outlive the image. Its addresses are those at run time.
bool tw_image_open_code(const char *name, const struct tw_raw_code *code, struct tw_image **out,
			struct tw_error *err);
// All that `code` points to must outlive the image. Its addresses are those at run time.
bool tw_image_open_kernel(const char *name, const struct tw_kernel_code *code,
			  struct tw_image **out, struct tw_error *err);
void tw_image_close(struct tw_image **image);

const char *tw_image_name(const struct tw_image *image);
const uint8_t *tw_image_bytes(const struct tw_image *image, size_t *len); // the whole file
struct tw_build_id tw_image_build_id(const struct tw_image *image);
bool tw_image_is_32bit(const struct tw_image *image);
// True for a shared library and for the dynamic loader, and false for a program.
bool tw_image_is_library(const struct tw_image *image);
uint64_t tw_image_entry(const struct tw_image *image);
// False for a separate debug file, which has its program's build-id but none of its code, and for a
// file that is truncated inside its code.
bool tw_image_has_code(const struct tw_image *image);

// The executable segments, by address; none unless tw_image_has_code.
const struct tw_segment *tw_image_segments(const struct tw_image *image, size_t *count);
// All that are loaded, by address.
const struct tw_segment *tw_image_load_segments(const struct tw_image *image, size_t *count);
