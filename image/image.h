/* image.h: one ELF file: its code bytes and its functions.
 *
 * Addresses are the file's own, as objdump shows them. Symbols and debug info are read on first
 * use. Every function here may be called from several threads at once, and what it returns lasts
 * as long as the image. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "image/instruction.h"

#include <stddef.h>
#include <stdint.h>

struct tw_build_id {
	uint8_t len; // 0: none
	uint8_t bytes[20];
};

// Where separate debug files are sought besides the usual places. Must outlive its images.
struct tw_search {
	const char *const *paths; // files and folders
	size_t count;
	FILE *notes;
};

struct tw_image;

// `name` is the path that the traced program knew, `path` the file that holds those bytes now,
// which must be ELF for x86. `search` may be null.
bool tw_image_open(const char *name, const char *path, const struct tw_search *search,
		   struct tw_image **out, struct tw_error *err);
// Copies the bytes. If they are not ELF, they are bare code whose addresses are its offsets.
bool tw_image_open_bytes(const char *name, const void *bytes, size_t len, struct tw_image **out,
			 struct tw_error *err);
void tw_image_close(struct tw_image **image);

const char *tw_image_name(const struct tw_image *image);
const uint8_t *tw_image_bytes(const struct tw_image *image, size_t *len); // the whole file
struct tw_build_id tw_image_build_id(const struct tw_image *image);
bool tw_image_is_32bit(const struct tw_image *image);
uint64_t tw_image_entry(const struct tw_image *image);
// False for a separate debug file, which has its program's build-id but none of its code, and for
// a file that is cut off inside its code.
bool tw_image_has_code(const struct tw_image *image);
// Ends a changed copy of the image, which has a build-id of its own, with a mark that lets it
// find the original's debug files.
void tw_image_mark_copy(const struct tw_image *image, struct tw_buffer *copy);
// The separate file that holds its debug info, or null.
const char *tw_image_debug_path(struct tw_image *image);

struct tw_segment {
	uint64_t address, offset, size; // of the bytes that the file really has
	bool executable;
};

// The executable ones, by address; none unless tw_image_has_code.
const struct tw_segment *tw_image_segments(const struct tw_image *image, size_t *count);

// What to subtract from run-time addresses in an executable mapping of `offset` at `start`.
uint64_t tw_image_bias(const struct tw_image *image, uint64_t start, uint64_t offset);
// The bytes from an address to the end of its segment, or null.
const uint8_t *tw_image_code(const struct tw_image *image, uint64_t address, size_t *len);

// Decodes in the image's own mode. False if no whole instruction is there.
bool tw_image_instruction(const struct tw_image *image, uint64_t address,
			  struct tw_instruction *out);

enum tw_symbol_kind {
	TW_SYMBOL_FUNCTION,
	TW_SYMBOL_COLD, // a part that the compiler moved out of its function
	TW_SYMBOL_PLT,  // a PLT entry, or the lazy-binding code before them
	TW_SYMBOL_STUB, // our own probe code: all of an image whose code section is .tickwise.stubs
};

#define TW_NO_SYMBOL UINT32_MAX

// A stretch of code. Symbols are sorted by address and never overlap; of several names for one
// address, the one that people know is kept. Code with no name gets one such as "libz.so.1+0x3f20",
// with its bounds from .eh_frame or else from its neighbours, so all code has a symbol.
struct tw_symbol {
	uint64_t address, size;
	const char *name; // as in the file
	uint32_t owner;   // of a cold part, its function if that can be told; else its own index
	uint32_t padding; // this many of its last bytes only align what follows
	uint8_t kind;     // enum tw_symbol_kind
	bool unnamed;
	bool guessed;  // neither a symbol nor .eh_frame gives its bounds
	bool resolver; // chooses the code of an ifunc
};

const struct tw_symbol *tw_image_symbols(struct tw_image *image, uint32_t *count);
uint32_t tw_image_symbol_at(struct tw_image *image, uint64_t address);
// The function whose address the loader puts in a slot of the GOT, by its name in the file, or
// null.
const char *tw_image_function_in_slot(struct tw_image *image, uint64_t slot);
// Demangled, without a Rust hash or a symbol version. The PLT entry of `tan` is "tan@plt", and the
// resolver of its ifunc "tan@resolver".
const char *tw_image_symbol_name(struct tw_image *image, uint32_t symbol);
// Whether FUNC as a user types it covers the symbol, under any of its names: plain, mangled or
// demangled, any overload, instantiation or clone, or 0xADDRESS. A function's name also covers its
// cold parts and PLT entries, and an ifunc's name each function that its resolver may choose.
// Libraries all have much the same addresses, so in one of them 0xADDRESS must be a symbol's start.
bool tw_image_symbol_matches(struct tw_image *image, uint32_t symbol, const char *func);
// The same test for a bare name, mangled or not.
bool tw_name_matches(const char *name, const char *func);
