/* resources.h: keeps the probes within what the program can spare, while it runs. */
#pragma once

#include "collector/sources/probe/prober.h"

// Notices if the thread has given up its ring buffer, because it has disabled RDTSC.
void tw_prober_check_tsc(struct tw_prober *prober, struct tw_task *task);
// Unmaps ring buffers that do not fit under this RLIMIT_AS. Their threads are no longer recorded.
void tw_prober_fit_limit(struct tw_prober *prober, struct tw_process *owner, uint64_t limit);
// A tw_follow_ops.confining: prepares for what the thread is about to deny itself.
void tw_prober_before_confining(struct tw_prober *prober, struct tw_task *task,
				long syscall_number);
// Unmaps the stubs of libraries that the process of `task` has unloaded.
bool tw_prober_unmap_unused_stubs(struct tw_prober *prober, const struct tw_task *task,
				  struct tw_error *err);
