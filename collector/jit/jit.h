/* jit.h: keeps the code that JIT compilers generate with the recording.
 *
 * Names and bounds come from the process's jitdump file or perf map. Bytes come from the jitdump or
 * from memory, and a source that sees each instruction corrects them. Nothing is written for a
 * process that has neither file, as nothing tells where its functions begin. */
#pragma once

#include "collector/ptrace/maps.h"
#include "collector/session/session.h"

// Adds a recorder, if the source has branches.
bool tw_jit_open(struct tw_session *session, struct tw_error *err);

// Reads what the process has added to its files. With its `maps`, it also looks for the files.
bool tw_jit_update(struct tw_session *session, struct tw_process *process, int32_t tid,
		   const struct tw_maps *maps, struct tw_error *err);
// A stepped thread has written to one of them, and is stopped.
bool tw_jit_logged(struct tw_session *session, struct tw_process *process, int32_t tid,
		   struct tw_error *err);
