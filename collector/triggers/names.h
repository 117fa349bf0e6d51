/* names.h: finds the names that the user gave in a process, and explains those it cannot find. */
#pragma once

#include "collector/session/run.h"

// Fills in the sites of the module's image, once, and notes inlined copies that they miss.
bool tw_names_search(struct tw_run *run, const struct tw_module *module, struct tw_error *err);
// Refuses a name that is not in the process, unless it may yet load or start code that has it.
bool tw_names_check(struct tw_run *run, const struct tw_process *process, struct tw_error *err);
// At the end: fails if a name that was waited for never came.
bool tw_names_all_found(const struct tw_run *run, struct tw_error *err);
