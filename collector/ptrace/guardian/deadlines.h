/* deadlines.h: what the guardian does by the clock. Above all, it ends every wait for tickwise.
 *
 * Once a thread has been released because tickwise is stopped, stuck or too slow, no other waits
 * until tickwise is heard from again. */
#pragma once

#include "collector/ptrace/guardian/tracer.h"

// Call when `tracer->next_deadline` has come. Sets the next one.
void tw_deadlines_run(struct tw_tracer *tracer);
// Call for each request from tickwise.
void tw_deadlines_heard(struct tw_tracer *tracer);
