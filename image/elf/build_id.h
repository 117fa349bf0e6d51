/* build_id.h: finding ELF files by build-id: in perf's cache, and among the paths of --images. */
#pragma once

#include "image/types.h"

struct tw_build_id_text {
	char text[41];
};

struct tw_build_id_text tw_build_id_show(struct tw_build_id id);
// Ignores trailing zeros, since older perf pads every id to 20 bytes. An empty id equals nothing.
bool tw_build_id_equal(struct tw_build_id a, struct tw_build_id b);

// This user's build-id cache: $PERF_BUILDID_DIR, or else ~/.debug. The caller frees the path. Null
// if there is no home or no memory.
char *tw_cache_root(void);
// Where a build-id cache keeps a file: ROOT/.build-id/ab/cdef.../LEAF. LEAF is "elf", "vdso" or
// that of a tw_debug_part; a null one gives the entry itself, which perf makes a link to a folder.
// A null root is this user's cache. The caller frees the path. Null if there is no id, no root or
// no memory.
char *tw_cache_path(const char *root, struct tw_build_id id, const char *leaf);

// Calls `take` on each ELF file with this build-id in or under the search's paths, until it returns
// true. A file may be a debug file: see tw_image_has_code.
bool tw_search_by_id(const struct tw_search *search, struct tw_build_id id,
		     bool (*take)(void *context, const char *path), void *context);
