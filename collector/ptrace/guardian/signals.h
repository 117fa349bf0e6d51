/* signals.h: a tracee's signals, and how to hide what tracing does to its signal mask.
 *
 * When a step or a breakpoint finds SIGTRAP blocked, the kernel unblocks it and resets its handler.
 */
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
