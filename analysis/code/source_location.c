/* source_location.c: walks up the inlined frames until it leaves the standard library. */
#include "analysis/code/source_location.h"

#include <string.h>

static bool is_library(const char *file)
{
	static const char *const folders[] = { "/usr/include/", "/include/c++/", "/lib/gcc/",
					       "/lib/clang/", "/rustc/", "/rust/deps/",
					       "/lib/rustlib/",
					       // Distributions build Rust in folders of their own.
					       "/library/core/src/", "/library/alloc/src/",
					       "/library/std/src/" };
	for (size_t i = 0; i < TW_COUNT(folders); i++)
		if (strstr(file, folders[i]))
			return true;
	return false;
}

struct tw_source_location tw_source_location_at(struct tw_image *image, uint64_t address)
{
	uint64_t end;
	const struct tw_inlined *copy = tw_image_inlined_at(image, address, &end);
	struct tw_source_location found = { .inlined = copy ? copy->name : NULL };
	tw_image_line_at(image, address, &found.line);
	found.user_line = found.line;
	for (;
	     copy && is_library(found.user_line.file ? found.user_line.file : copy->declared.file);
	     copy = copy->parent) {
		found.user_line =
			copy->called_from.line ? copy->called_from : (struct tw_line){ 0 };
		found.library = copy->name;
	}
	uint32_t symbol = tw_image_symbol_at(image, address);
	if (symbol != TW_NO_SYMBOL)
		symbol = tw_image_symbols(image, NULL)[symbol].owner;
	found.user_function = copy ? copy->name : tw_image_symbol_name(image, symbol);
	return found;
}
