/* functions.h: gives each function on a timeline a small integer, and a name when one is wanted.
 *
 * Numbers are dense and are given out as decoding meets functions, so tables indexed by them must
 * be able to grow, and no output may depend on them. For one thread at a time. */
#pragma once

#include "decoder/track.h"
#include "image/dwarf/source.h"

enum {
	TW_FUNCTION_KERNEL,  // [kernel]
	TW_FUNCTION_OFF_CPU, // [off-cpu]
	TW_FUNCTION_HELD,    // [held by tickwise]
	TW_FUNCTION_UNKNOWN, // [unknown]: code ran, but nothing tells in which function
	TW_FUNCTION_GAP,     // plus an enum tw_gap: [gap: overflow] and so on
	TW_FUNCTION_FIRST = TW_FUNCTION_GAP + TW_GAP_KINDS,
};

static inline bool tw_function_is_off_cpu(uint32_t function)
{
	return function == TW_FUNCTION_OFF_CPU || function == TW_FUNCTION_HELD;
}

static inline bool tw_function_is_gap(uint32_t function)
{
	return function >= TW_FUNCTION_GAP && function < TW_FUNCTION_FIRST;
}

struct tw_function {
	struct tw_image *image; // null for a zone, and below TW_FUNCTION_FIRST
	uint64_t address; // in the image; of an inlined function, the start of the first copy seen
	uint32_t symbol;  // or TW_NO_SYMBOL
	const struct tw_inlined *inlined; // all inlined copies in one image share a number
};

struct tw_functions;

bool tw_functions_create(struct tw_functions **out, struct tw_error *err);
void tw_functions_destroy(struct tw_functions **functions);

bool tw_functions_add_symbol(struct tw_functions *functions, struct tw_image *image,
			     uint32_t symbol, uint32_t *out, struct tw_error *err);
bool tw_functions_add_inlined(struct tw_functions *functions, struct tw_image *image,
			      const struct tw_inlined *inlined, uint32_t *out,
			      struct tw_error *err);
// For a zone, or a function known only by name. Copies the name.
bool tw_functions_add_named(struct tw_functions *functions, const char *name, uint32_t *out,
			    struct tw_error *err);
// Gives a function that is known only by name the path of its image, which must outlive it.
void tw_functions_place_named(struct tw_functions *functions, uint32_t function,
			      const char *image_name);

uint32_t tw_functions_count(const struct tw_functions *functions);
struct tw_function tw_functions_get(const struct tw_functions *functions, uint32_t function);
// Untrusted text, never null.
const char *tw_function_name(struct tw_functions *functions, uint32_t function);
// The image's path, or "".
const char *tw_function_image_name(const struct tw_functions *functions, uint32_t function);
// Whether it is the kernel's code: [kernel] is not, since it stands for code that is unknown.
bool tw_function_is_kernel(const struct tw_functions *functions, uint32_t function);
// Where it is defined. This reads debug info.
bool tw_function_line(struct tw_functions *functions, uint32_t function, struct tw_line *out);
// Says that this will be asked of all functions. Their debug info is then prepared on other
// threads.
void tw_functions_expect_lines(struct tw_functions *functions);
// Whether FUNC, as a user types it, covers the function.
bool tw_function_matches(struct tw_functions *functions, uint32_t function, const char *func);

const char *tw_gap_name(enum tw_gap gap); // "overflow", "missing image"
