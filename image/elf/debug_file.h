/* debug_file.h: finds the files that hold an image's symbols and DWARF. Private to image/. */
#pragma once

#include "image/internal.h"

// The image's separate debug file, or null.
const struct tw_elf *tw_debug_file(struct tw_image *image);

// Opens the file in which dwz keeps what several debug files share. `link` is its path as the
// file at `from` gives it. Returns where it was found, for the caller to free, or null.
char *tw_debug_file_open_shared(const struct tw_image *image, const char *from, const char *link,
				struct tw_build_id id, struct tw_elf *out);

// Says, once for an image, what is wrong with its symbols or debug info, and how to get them.
tw_printf(2) void tw_debug_file_advise(struct tw_image *image, const char *format, ...);
