/* departure.h: gets a thread that is to be detached clear of all that tickwise has injected.
 *
 * Its process's code has been restored, so it cannot get back in. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// For a stopped tracee. False if it has been resumed to leave injected code, and will stop again.
bool tw_departure_prepare(struct tw_tracer *tracer, struct tw_lwp *tracee);
// Whether it must stay traced for now, so that a thread is left to run tw_give_back's system calls.
bool tw_departure_must_wait(const struct tw_tracer *tracer, const struct tw_lwp *tracee);
// Whether it must stay traced, as its parent, or a thread of its process that has children, is yet
// to be detached. Until then, a SIGCHLD can cut a system call short (reaping.h).
bool tw_departure_awaits_parents(const struct tw_tracer *tracer, const struct tw_lwp *tracee);
