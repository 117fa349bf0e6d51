/* dso_cache.h: the files that traced processes have mapped, each opened and stored only once. */
#pragma once

#include "base/map.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/process.h"
#include "recording/writer/writer.h"

struct tw_dso {
	char *name;
	struct tw_image *image; // null if it cannot be read, or is not ELF
	char *path;             // by which we opened it
	struct tw_build_id build_id;
	struct tw_search search;     // for its debug files
	char root[32];               // of the first process that mapped it
	bool kept, debug_files_kept; // stored with the recording
};

// A zeroed one is empty.
struct tw_dso_cache {
	struct tw_map by_identity;
	bool noted; // that debug files could not be stored
};

// The file behind a mapping of the thread's process. Null when memory runs out.
struct tw_dso *tw_dso_cache_find(struct tw_dso_cache *cache, const struct tw_process *process,
				 int32_t tid, const struct tw_area *area);
// Stores the image with the recording, which gives it its build-id. Its debug files are stored too,
// since a container or a build folder may soon be gone.
void tw_dso_cache_keep(struct tw_dso_cache *cache, struct tw_dso *dso, struct tw_writer *writer,
		       FILE *notes);
// Stores the debug files of this machine's packages. They are large and stay in place, so they are
// left until the program no longer waits for us.
void tw_dso_cache_finish(struct tw_dso_cache *cache, FILE *notes);
void tw_dso_cache_free(struct tw_dso_cache *cache);
