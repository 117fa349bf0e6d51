/* resume.h: decides what becomes of a stopped tracee. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Reports the tracee's event, leaves it stopped, restarts it or detaches it, whichever is due.
// `signal` is one to deliver, or 0.
void tw_tracer_proceed(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal);
// Makes the moves that changes of code have asked of a stopped tracee. Proceeding does so too.
void tw_lwp_make_detours(struct tw_lwp *tracee);
