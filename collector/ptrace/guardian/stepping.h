/* stepping.h: single-steps a tracee so that the program cannot notice.
 *
 * System calls run under PTRACE_SYSCALL instead, with the program's own signal mask and no trap
 * flag. Breakpoints are found by comparing addresses, which leaves the debug registers free. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Restarts the tracee for its next operation, or reports that it stands at a breakpoint.
void tw_stepping_run(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal);
// Given the si_code of a SIGTRAP, completes the pending operation. False if it is not the cause.
bool tw_stepping_trapped(struct tw_tracer *tracer, struct tw_lwp *tracee, int code);
void tw_stepping_syscall_stop(struct tw_tracer *tracer, struct tw_lwp *tracee);
// Another stop came before the pending operation's own.
void tw_stepping_interrupted(struct tw_tracer *tracer, struct tw_lwp *tracee);
// Restores the signal mask and the trap flag.
void tw_stepping_leave(struct tw_lwp *tracee);
