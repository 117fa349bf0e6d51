/* seize.h: attaches the guardian to a process with PTRACE_SEIZE. Both return 0 or an errno. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

int tw_seize_child(struct tw_tracer *tracer, int32_t pid);
// Seizes all threads of a running process, and stops none.
int tw_seize_process(struct tw_tracer *tracer, int32_t pid);
