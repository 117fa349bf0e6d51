/* names.h: looks up the function names of the options in each image, and explains those that it
 * cannot find. */
#pragma once

#include "collector/triggers/values.h"

struct tw_wanted_name {
	const char *text;
	bool at_entry; // it is of --trigger-entry
	bool found;
	struct tw_error unknown; // why it was not found at the start
};

// All but `session`, here and in `values`, starts as zero.
struct tw_names {
	const struct tw_session *session;
	TW_VEC(tw_sites) sites; // of each image searched, at the image's own addresses
	struct tw_map index_of; // in `sites`, by the image's pointer
	char *lists[2];         // copies of the options, which `wanted` points into
	TW_VEC(struct tw_wanted_name) wanted;
	struct tw_values values;
	bool checked;
};

// The sites in the module's image, valid until the next call; null on failure. The first search of
// an image also warns of inlined copies, which breakpoints miss.
const tw_sites *tw_names_search(struct tw_names *names, const struct tw_module *module,
				struct tw_error *err);
// Refuses a name that is not in the process, unless it may yet load or exec code that has it. Also
// refuses an expression of --capture that no trigger function has.
bool tw_names_check(struct tw_names *names, const struct tw_process *process, struct tw_error *err);
// At the end: fails if a name was never loaded.
bool tw_names_all_found(const struct tw_names *names, struct tw_error *err);
void tw_names_free(struct tw_names *names);
