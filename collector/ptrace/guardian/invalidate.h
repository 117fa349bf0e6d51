/* invalidate.h: keeps stale translations from running, by noticing when the code has changed. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Interrupts the threads that are in the code cache of this memory. False if there is none.
bool tw_invalidate_evict(const struct tw_tracer *tracer, const struct tw_memory *memory);
// Compares all that has been translated with the memory of a stopped tracee.
void tw_invalidate_all(const struct tw_tracer *tracer, const struct tw_lwp *tracee);
// A stepped tracee has finished a system call.
void tw_invalidate_after_syscall(const struct tw_tracer *tracer, struct tw_lwp *tracee);
// A tracee is about to run its own code, so its system calls will go unseen.
void tw_invalidate_unwatched(const struct tw_tracer *tracer, struct tw_lwp *tracee);
// Whether the cache and the logs exceed their share of RLIMIT_AS. If so, the tracee gives them back
// when it next stops.
bool tw_invalidate_check_limit(struct tw_lwp *tracee);
