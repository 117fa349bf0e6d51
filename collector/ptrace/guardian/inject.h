/* inject.h: makes a stopped tracee run instructions for tickwise, and waits until it has. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Returns 0, with the tracee as it was; ESRCH if that has
// ended; or EBUSY if it has not run in time. It then makes the call when it can, and proceeds.
int tw_inject_syscall(struct tw_tracer *tracer, struct tw_lwp *tracee,
		      const struct tw_syscall *call, int64_t *result);
// The same in two parts, so that a row of calls takes fewer stops. After a failure, call neither.
int tw_inject_next(struct tw_tracer *tracer, struct tw_lwp *tracee, const struct tw_syscall *call,
		   int64_t *result);
int tw_inject_end(struct tw_tracer *tracer, struct tw_lwp *tracee);
// The same for an mmap of TW_NEW_MEMFD. `own_fd` is our descriptor for the file, or -1 on failure.
int tw_inject_shared_mapping(struct tw_tracer *tracer, struct tw_lwp *tracee,
			     const struct tw_syscall *call, int64_t *result, int *own_fd);

// Resumes a tracee at our INT3, by way of the instruction that it replaced. The other threads in
// that memory are paused meanwhile, or they could miss the breakpoint.
void tw_step_over_trap(struct tw_tracer *tracer, struct tw_lwp *tracee, struct tw_pause *pause);
