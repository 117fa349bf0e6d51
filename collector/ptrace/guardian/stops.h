/* stops.h: works out what each ptrace stop means, and acts on it. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// `status` is from waitpid.
void tw_tracer_handle(struct tw_tracer *tracer, int32_t tid, int status);
// Waits for one stop and handles it. False if there is nothing left to wait for.
bool tw_tracer_wait(struct tw_tracer *tracer);
// Returns when no tracee runs. They stay stopped until tw_tracer_resume_all.
void tw_tracer_stop_all(struct tw_tracer *tracer);
