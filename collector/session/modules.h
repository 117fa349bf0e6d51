/* modules.h: keeps a process's list of executable mappings, and the recording's, up to date. */
#pragma once

#include "collector/session/run.h"

// Compares the list with /proc, and writes what is new if the sources know the process. New
// modules are not `told`. The thread need not be stopped.
bool tw_modules_scan(struct tw_run *run, struct tw_process *process, int32_t tid,
		     struct tw_error *err);
// The same, to find code that the loader did not map, such as a JIT compiler's. Where the maps are
// so long that this would take a good part of the time, it is put off.
bool tw_modules_refresh(struct tw_run *run, struct tw_process *process, int32_t tid,
			struct tw_error *err);
// Writes the mappings that the recording lacks.
void tw_modules_write(struct tw_run *run, struct tw_process *process);
bool tw_modules_inherit(struct tw_process *child, const struct tw_process *parent,
			struct tw_error *err);
void tw_modules_free(struct tw_process *process);
