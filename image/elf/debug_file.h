/* debug_file.h: finds the separate files that hold an image's symbols and DWARF. */
#pragma once

#include "base/buffer.h"
#include "image/types.h"

#define TW_SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

// Appends the image's build-id to a patched copy of it. The copy has another id, and this trailer
// lets it find the original's debug files.
void tw_image_mark_copy(const struct tw_image *image, struct tw_buffer *copy);
// The separate file that holds its debug info, or null.
const char *tw_image_debug_path(struct tw_image *image);
// Starts to decompress that file on another thread, which is most of the time that a first line
// takes to look up.
void tw_image_prefetch_debug_info(struct tw_image *image);
// Whether it may have been built without -g: it is not stripped, and shows no sign of debug info.
bool tw_image_may_lack_g(struct tw_image *image);

// The rest is private to image/.
struct tw_elf;

// The image's separate debug file, or null. Use it only while holding the image's lock.
const struct tw_elf *tw_debug_file(struct tw_image *image);

// Opens the file in which dwz keeps what several debug files share. `link` is its path as the
// file at `from` gives it. Returns where it was found, for the caller to free, or null.
char *tw_debug_file_open_shared(const struct tw_image *image, const char *from, const char *link,
				struct tw_build_id id, struct tw_elf *out);

// Calls `take` on each place where a .dwo or .dwp file may be, until it returns true. `path` is
// where the build left it, and `leaf` its name as a tw_debug_part.
bool tw_debug_file_seek(const struct tw_image *image, const char *path, const char *leaf,
			bool (*take)(void *context, const char *path), void *context);

// Warns, once per image, of what is wrong with its symbols or debug info, and how to get them.
tw_printf(2) void tw_debug_file_warn(struct tw_image *image, const char *format, ...);
