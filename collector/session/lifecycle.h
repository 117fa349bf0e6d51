/* lifecycle.h: the births and deaths of traced threads and processes, and what the sources and the
 * recording are told of them. */
#pragma once

#include "collector/session/run.h"

// `tid` is any live thread of it.
struct tw_process *tw_family_add_process(struct tw_run *run, int32_t pid, int32_t tid,
					 struct tw_error *err);
struct tw_task *tw_family_add_task(struct tw_run *run, struct tw_process *process, int32_t tid,
				   struct tw_error *err);
struct tw_process *tw_family_find(const struct tw_run *run, int32_t pid);

// These tell the sources. `parent` is that of a fork.
bool tw_family_begin_process(struct tw_run *run, struct tw_task *task, struct tw_process *parent,
			     struct tw_error *err);
bool tw_family_begin_task(struct tw_run *run, struct tw_task *task, struct tw_error *err);
// Saves the thread's history, and frees it. `reason` goes to a region that it was in.
bool tw_family_end_task(struct tw_run *run, struct tw_task *task, enum tw_reason reason,
			struct tw_error *err);

void tw_family_free_process(struct tw_run *run, struct tw_process *process);
void tw_family_free(struct tw_run *run);
