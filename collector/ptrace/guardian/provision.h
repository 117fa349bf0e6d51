/* provision.h: gives a program the shared memory for a code cache and branch logs, as it needs it.
 *
 * That takes system calls in the program, so it is done from the main loop, and not in the middle
 * of handling a stop. If they fail or are unsafe, the threads are single-stepped. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Serves and restarts the tracees in `awaiting_memory`.
void tw_provision(struct tw_tracer *tracer);
// Frees our side of it, after a recording. The ledger gives back the program's.
void tw_provision_end(struct tw_tracer *tracer);
