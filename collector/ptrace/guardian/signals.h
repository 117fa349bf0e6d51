/* signals.h: hides what tracing does to a thread's signal mask and to its blocking system calls.
 *
 * When a step or a breakpoint finds SIGTRAP blocked, the kernel unblocks it and resets its handler.
 * And a ptrace stop makes some system calls fail with EINTR, though no handler ran. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

uint64_t tw_sigmask_get(const struct tw_lwp *tracee);
void tw_sigmask_set(const struct tw_lwp *tracee, uint64_t mask);
bool tw_signal_has_handler(const struct tw_lwp *tracee, int signal);

void tw_sigtrap_unblock(struct tw_lwp *tracee);
void tw_sigtrap_reblock(struct tw_lwp *tracee);
void tw_sigtrap_infer_blocked(struct tw_lwp *tracee);
// Whether a SIGTRAP from the kernel is queued and not blocked.
bool tw_sigtrap_pending(const struct tw_lwp *tracee);

bool tw_syscall_will_restart(const struct tw_lwp *tracee);
bool tw_syscall_interrupted_by_stop(const struct tw_lwp *tracee);
// Has such a call restart, unless a handler runs: then it fails with EINTR, as it would untraced.
void tw_syscall_force_restart(struct tw_lwp *tracee);
