/* inject.h: makes a stopped tracee run one instruction for tickwise, and waits until it has. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// `args` are those of TW_REQUEST_SYSCALL. Restores the registers afterwards. Returns 0 or an errno.
int tw_inject_syscall(struct tw_tracer *tracer, struct tw_lwp *tracee, const uint64_t args[8],
		      int64_t *result);
// Runs the instruction that our INT3 replaced. Other threads must be stopped, or they could miss
// it.
void tw_step_over_trap(struct tw_tracer *tracer, struct tw_lwp *tracee);
