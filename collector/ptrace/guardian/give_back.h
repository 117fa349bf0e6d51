/* give_back.h: unmaps and closes what a process's ledger lists, at the end of a detach. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Does so in each process whose threads are all clear of injected code, and detaches those that
// waited for it. Under a seccomp filter of its own, a process keeps everything.
void tw_give_back(struct tw_tracer *tracer);
// Whether that only waits for a thread to get a CPU.
bool tw_give_back_is_near(const struct tw_tracer *tracer);
