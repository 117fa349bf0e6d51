/* lifecycle.h: adds and removes traced threads and processes, and tells the recorders and the
 * recording about them. */
#pragma once

#include "collector/triggers/triggers.h"

// Adds a process that has not begun. `tid` is any live thread of it. Null on failure.
struct tw_process *tw_lifecycle_add_process(struct tw_session *session, int32_t pid, int32_t tid,
					    struct tw_error *err);
struct tw_task *tw_lifecycle_add_task(struct tw_session *session, struct tw_process *process,
				      int32_t tid, struct tw_error *err);

// These start recording. `parent` is null unless the process was forked from it.
bool tw_lifecycle_begin_process(struct tw_snapshots *snapshots, struct tw_task *task,
				struct tw_process *parent, struct tw_error *err);
bool tw_lifecycle_begin_task(struct tw_snapshots *snapshots, struct tw_task *task,
			     struct tw_error *err);
// Saves the thread's history, and frees it. If it was in a region, that snapshot gets `reason`.
bool tw_lifecycle_end_task(struct tw_triggers *triggers, struct tw_task *task, uint64_t tsc,
			   enum tw_reason reason, struct tw_error *err);

void tw_lifecycle_free_process(struct tw_session *session, struct tw_process *process);
void tw_lifecycle_free(struct tw_snapshots *snapshots);
