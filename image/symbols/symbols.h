/* symbols.h: an image's functions: their bounds, their names, and lookup by either. */
#pragma once

#include "image/types.h"

const struct tw_symbol *tw_image_symbols(struct tw_image *image, uint32_t *count);
uint32_t tw_image_symbol_at(struct tw_image *image, uint64_t address);
// The function whose address the loader puts in a slot of the GOT, by its name in the file, or
// null.
const char *tw_image_function_in_slot(struct tw_image *image, uint64_t slot);
// Demangled, without a Rust hash or a symbol version. The PLT entry of `tan` is "tan@plt", and the
// resolver of its ifunc "tan@resolver".
const char *tw_image_symbol_name(struct tw_image *image, uint32_t symbol);
// Whether `func`, as the user typed it, selects the symbol under any of its names: plain, mangled
// or demangled, any overload, instantiation or clone, or 0xADDRESS. A function's name also selects
// its cold parts and PLT entries, and an ifunc's name each function that its resolver may choose.
// Addresses in different libraries overlap, so in a library 0xADDRESS must be a symbol's start.
// It may also be a glob or a list, as match.h describes.
bool tw_image_symbol_matches(struct tw_image *image, uint32_t symbol, const char *func);
