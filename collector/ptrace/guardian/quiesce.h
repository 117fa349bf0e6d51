/* quiesce.h: keeps threads from running their code, as few and as briefly as can be. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Stops one thread until its `held` is cleared and it proceeds. Null if it has ended, or is still
// in an uninterruptible sleep after a second or in an injected call; errno is then ESRCH or EBUSY.
struct tw_lwp *tw_quiesce_thread(struct tw_tracer *tracer, int32_t tid);

// Returns when no thread in this memory can run its code before tw_quiesce_end. Those that sleep
// in the kernel may stay there, so only `due` can move them.
void tw_quiesce_begin(struct tw_tracer *tracer, struct tw_memory *memory);
// `pause` may be null.
void tw_quiesce_end(struct tw_tracer *tracer, struct tw_pause *pause);
