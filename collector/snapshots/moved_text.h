/* moved_text.h: recognises a file's code after the program has copied it to other memory at the
 * same address, as large servers do to get huge pages.
 *
 * The copy is anonymous, or in a file of hugetlbfs or a memfd. The file's other segments usually
 * stay mapped around it, and tell which file it was and where. */
#pragma once

#include "collector/snapshots/dso_cache.h"

struct tw_text_search {
	struct tw_dso_cache *dsos;
	const struct tw_process *process;
	int32_t tid;
	const struct tw_maps *maps; // or null, and then nothing is found
};

// `module` is a part of `area`. If it starts in such a copy, this sets its `dso`, `inode` and
// `offset` as if the file were mapped there, and returns true. Either way it may lower `end`, to
// where the copy ends or begins.
bool tw_moved_text_find(const struct tw_text_search *search, const struct tw_area *area,
			struct tw_module *module);

// Whether the module's file is still loaded, whatever has happened to its executable mapping. While
// text is being moved, that mapping may be missing or empty.
bool tw_moved_text_keeps(const struct tw_module *module, const struct tw_maps *maps);
