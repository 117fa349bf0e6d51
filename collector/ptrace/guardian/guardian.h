/* guardian.h: starts the guardian, the process that does all ptrace work for tickwise.
 *
 * If a tracer dies while a thread has the trap flag, a debug register or an INT3 set, the next
 * SIGTRAP kills the program. So the guardian is small, has its own session and process name, and
 * when its socket closes it undoes all of those and detaches. It is a fork of tickwise.
 *
 * It lingers for threads whose system calls it must see to their end (restart.h). A tickwise that
 * attaches meanwhile takes it over, since a thread can have only one tracer. */
#pragma once

#include "collector/ptrace/client.h"

bool tw_guardian_start(struct tw_guardian **out, struct tw_error *err);
