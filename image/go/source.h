/* source.h: the lines and inlined functions of Go code, from the program's own tables. Private to
 * image/, where dwarf/source.h offers the same for any code. */
#pragma once

#include "image/go/table.h"

// These two are false if the address is in no Go function.
bool tw_go_line_at(struct tw_image *image, uint64_t address, struct tw_line *out);
bool tw_go_inlined_at(struct tw_image *image, uint64_t address, const struct tw_inlined **out,
		      uint64_t *end);

// These two stop, and give false, when `visit` does.
bool tw_go_each_inlined(struct tw_image *image,
			bool (*visit)(void *context, const struct tw_inlined *copy), void *context);
bool tw_go_each_address_of_line(struct tw_image *image, uint32_t line,
				bool (*visit)(void *context, const char *file, uint64_t address),
				void *context);
