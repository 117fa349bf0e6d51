/* code.h: an image's machine code, by address. */
#pragma once

#include "image/instruction.h"
#include "image/types.h"

// What to subtract from run-time addresses in an executable mapping of `offset` at `start`.
uint64_t tw_image_bias(const struct tw_image *image, uint64_t start, uint64_t offset);
// The bytes from an address to the end of its segment, or null.
const uint8_t *tw_image_code(const struct tw_image *image, uint64_t address, size_t *len);

bool tw_image_is_go(const struct tw_image *image);
// True for the kernel proper, its modules, and the code that it generates.
bool tw_image_is_kernel(const struct tw_image *image);
// Whether it holds generated code. Each version of a function is then an image of its own.
bool tw_image_is_generated(const struct tw_image *image);

// Decodes in the image's own mode. False if no whole instruction is there.
bool tw_image_instruction(const struct tw_image *image, uint64_t address,
			  struct tw_instruction *out);
