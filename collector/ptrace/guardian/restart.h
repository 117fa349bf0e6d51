/* restart.h: sees an interrupted system call through to the end that it would have had untraced.
 *
 * The call is made again under PTRACE_SYSCALL, for what is left of it, and ended at its original
 * deadline. Such a thread is "parked": it sleeps as before, but cannot return to its own code
 * without a stop, so it need not be woken for later changes to the program.
 *
 * Invariant: whenever a thread is stopped outside the call, its registers are those that the
 * program should see if the call ended there. So a signal handler ends it just as it would
 * untraced. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Call one of these two at each stop, with the registers loaded. The first is for a syscall-stop,
// and is false if that is not of a restarted call.
bool tw_restart_syscall_stop(struct tw_tracer *tracer, struct tw_lwp *tracee);
void tw_restart_other_stop(struct tw_lwp *tracee);
// At a stop on the way back from a system call: notes whether the call was cut short.
void tw_restart_examine(struct tw_lwp *tracee);

// Resumes a tracee that has a call to go on with. False if it has none.
bool tw_restart_resume(struct tw_tracer *tracer, struct tw_lwp *tracee);
// Whether the tracee may be detached: it has no call, or has been set up to end it by itself.
bool tw_restart_hand_back(struct tw_lwp *tracee);
// On a busy CPU it can take a while to learn when the call began. Until then the deadline is late.
void tw_restart_refine_deadline(struct tw_lwp *tracee);
