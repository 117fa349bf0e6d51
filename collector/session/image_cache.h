/* image_cache.h: the files that traced processes have mapped, each opened, searched and kept once.
 */
#pragma once

#include "base/map.h"
#include "collector/ptrace/maps.h"
#include "collector/session/process.h"
#include "collector/triggers/sites.h"
#include "recording/writer/writer.h"

struct tw_shelved {
	char *name;
	struct tw_image *image; // null if it cannot be read, or is not ELF
	char *path;             // that led to it
	struct tw_build_id build_id;
	bool kept;
	bool searched;
	tw_sites sites; // at the image's own addresses
};

// A zeroed one is empty.
struct tw_shelf {
	struct tw_map by_identity;
	struct tw_search search;
};

// The file behind a mapping of the thread's process. Null when memory runs out.
struct tw_shelved *tw_shelf_find(struct tw_shelf *shelf, const struct tw_process *process,
				 int32_t tid, const struct tw_area *area);
// Stores the image with the recording, which gives it its build-id.
void tw_shelf_keep(struct tw_shelved *shelved, struct tw_writer *writer, FILE *notes);
void tw_shelf_free(struct tw_shelf *shelf);
