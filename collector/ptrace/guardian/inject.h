/* inject.h: makes a stopped tracee run one instruction for tickwise, and waits until it has. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// `args` are those of TW_REQUEST_SYSCALL. Restores the registers afterwards. Returns 0 or an errno.
int tw_inject_syscall(struct tw_tracer *tracer, struct tw_lwp *tracee, const uint64_t args[8],
		      int64_t *result);
// Resumes a tracee at our INT3, by way of the instruction that it replaced. The other threads in
// that memory are paused meanwhile, or they could miss the breakpoint.
struct tw_pause tw_step_over_trap(struct tw_tracer *tracer, struct tw_lwp *tracee);
