/* kcore.h: a copy of a running kernel's text and symbols, in the three files that
 * `perf record --kcore` makes. It is divided into one image for each module.
 *
 * Invariant: every byte of the copy is in one image. What no module claims is the kernel's. */
#pragma once

#include "base/file.h"
#include "image/kernel/kallsyms.h"

enum tw_kcore_file { TW_KCORE_TEXT, TW_KCORE_KALLSYMS, TW_KCORE_MODULES, TW_KCORE_FILES };

// "kcore", "kallsyms" or "modules".
const char *tw_kcore_file_name(enum tw_kcore_file file);

typedef TW_VEC(struct tw_segment) tw_segments;

struct tw_kcore {
	struct tw_mapped files[TW_KCORE_FILES];
	struct tw_kallsyms kallsyms;
	TW_VEC(tw_segments) text; // of each of the modules in `kallsyms`, by address
};

// A kernel may have no modules, so that path may be null or name no file.
bool tw_kcore_open(const char *const paths[TW_KCORE_FILES], struct tw_kcore **out,
		   struct tw_error *err);
void tw_kcore_close(struct tw_kcore **kcore);
// The copy must outlive the image, whose addresses are those at run time.
bool tw_kcore_open_image(const struct tw_kcore *kcore, uint32_t module, struct tw_image **out,
			 struct tw_error *err);

// Reads the segments at kernel addresses from the start of a 64-bit ELF core file, such as
// /proc/kcore. They come by address, do not overlap, and are clipped to `file_size`.
bool tw_kcore_segments(const char *path, struct tw_cursor headers, uint64_t file_size,
		       tw_segments *out, struct tw_error *err);
