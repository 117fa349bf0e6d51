/* detach.h: ends the tracing of all threads. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Restores the program's code, and has each thread detached at its next stop. One that is in an
// uninterruptible sleep, or whose system call needs us to the end, stays in the table until then.
void tw_detach_all(struct tw_tracer *tracer);
// Gives back what can be by now, and sends off the threads that need wait no longer.
void tw_detach_continue(struct tw_tracer *tracer);
// Whether a child has turned up since then that is not leaving yet.
bool tw_detach_is_due(const struct tw_tracer *tracer);
