/* injected_call.h: takes a thread through system calls of ours, from stop to stop, and back.
 *
 * Its signals are blocked and it runs none of its own code meanwhile. Nothing here waits, so a
 * thread that cannot run may be left behind: it finishes by itself when it can. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Starts a call in a stopped tracee.
void tw_injected_call_start(struct tw_tracer *tracer, struct tw_lwp *tracee,
			    const struct tw_syscall *call);
// After its last call, sends the tracee back to where it was. A memfd of ours is closed first.
void tw_injected_call_return(struct tw_tracer *tracer, struct tw_lwp *tracee);
// Call at each stop of a tracee whose injection has begun. It either stays stopped, at the end of a
// call or of the injection, or is restarted.
void tw_injected_call_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int event, int signal);
