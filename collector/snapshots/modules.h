/* modules.h: keeps each process's list of executable mappings up to date, and writes each mapping
 * to the recording once.
 *
 * A source that has perf events reports mappings by MMAP2 records, which have exact times and show
 * even the briefest. There are none for an unmapping, or while an event is off, so /proc/PID/maps
 * is read too. */
#pragma once

#include "collector/session/session.h"
#include "collector/snapshots/dso_cache.h"

struct tw_modules {
	struct tw_session *session;
	struct tw_dso_cache dsos;
	uint64_t written; // MMAP2 records
};

// Updates the list, and writes what is new if the process has begun. The caller announces new
// modules to the recorders. `tid` is any live thread of the process, and need not be stopped.
bool tw_modules_scan(struct tw_modules *modules, struct tw_process *process, int32_t tid,
		     struct tw_error *err);
// Applies the MMAP2 records of all processes, and writes what is new.
bool tw_modules_catch_up(struct tw_modules *modules, struct tw_error *err);
// Writes the mappings that the recording lacks.
void tw_modules_write(struct tw_modules *modules, struct tw_process *process);
