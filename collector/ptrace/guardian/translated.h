/* translated.h: moves a stepped thread into the code cache, and out of it at each stop.
 *
 * Invariant: a stopped thread has its own registers and is at an address of the program's. So the
 * rest of the guardian, which delivers signals and detaches, need not know of the cache. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

enum tw_entry_outcome {
	TW_ENTERED,       // restart it with PTRACE_SYSCALL
	TW_MUST_STEP,     // its next instruction
	TW_AWAITS_MEMORY, // leave it stopped for provision.h
};

// For a tracee that is stopped between two instructions.
enum tw_entry_outcome tw_translated_enter(struct tw_tracer *tracer, struct tw_lwp *tracee);
// At the first stop after it has entered. Queues what it has run.
void tw_translated_leave(struct tw_tracer *tracer, struct tw_lwp *tracee);
// Whether the INT3 that has stopped it is in the cache.
bool tw_translated_trapped(const struct tw_lwp *tracee);
// Replaces an address of the cache in the signal that the tracee is stopped for.
void tw_translated_fix_signal(const struct tw_lwp *tracee, int signal);
