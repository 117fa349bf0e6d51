/* stops.h: works out what each ptrace stop means, and acts on it. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// `status` is from waitpid.
void tw_tracer_handle(struct tw_tracer *tracer, int32_t tid, int status);
// Handles the stop that a SIGCHLD names, and sees to it that any others are looked for.
void tw_tracer_signalled(struct tw_tracer *tracer, int32_t tid);
// Waits for the next stop or exit, and does not handle it. Gives its tid, or 0 at the deadline.
int32_t tw_tracer_next_stop(struct tw_tracer *tracer, uint64_t deadline, int *status);
// Handles all stops that have come.
void tw_tracer_poll(struct tw_tracer *tracer);
// Waits for one stop and handles it. False if none has come by `deadline`.
bool tw_tracer_wait(struct tw_tracer *tracer, uint64_t deadline);
// Takes on a new tracee whose parent has died before it could report the clone.
void tw_tracer_adopt(struct tw_tracer *tracer, struct tw_lwp *child);
// During a detach: removes a tracee that has vanished with no report. False if it finds none.
bool tw_tracer_drop_lost(struct tw_tracer *tracer);
