/* handlers.h: follows a signal handler whose context holds an address that a patch has covered.
 *
 * The handler and any unwinder see the program's own address. The thread stops at each system call
 * meanwhile, so that rt_sigreturn can be sent to the instruction's copy in a stub. */
#pragma once

#include "collector/ptrace/guardian/stubs.h"
#include "collector/ptrace/guardian/tracer.h"

// The tracee has been moved from `place` to its origin, and is about to get a signal.
void tw_handlers_expect(struct tw_lwp *tracee, const struct tw_stub_place *place);
// Follows a handler that is under way, whose context holds `origin`, which has just been moved to
// `resume`. False if it cannot; the context must then be changed.
bool tw_handlers_adopt(struct tw_lwp *tracee, uint64_t context, uint64_t origin, uint64_t resume);
// Call at each stop.
void tw_handlers_stop(struct tw_lwp *tracee, int signal);
// Stops following, and puts addresses in stubs into the contexts instead.
void tw_handlers_settle_all(struct tw_lwp *tracee);
