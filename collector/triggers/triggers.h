/* triggers.h: turns breakpoint hits and slow calls into snapshots, in one way for all sources.
 *
 * A call is followed from its entry to its return address, and is known by its stack pointer and
 * by that address still being on the stack. So only the outermost of recursive calls counts, and
 * one that longjmp or an exception has left is dropped. */
#pragma once

#include "collector/ptrace/guardian/protocol.h"
#include "collector/session/run.h"

// Handles a stop of a recorded process's thread, and leaves it stopped.
bool tw_triggers_stop(struct tw_run *run, struct tw_task *task, const struct tw_ptrace_event *event,
		      struct tw_error *err);
// The thread has ended, perhaps inside a region.
bool tw_triggers_thread_end(struct tw_run *run, struct tw_task *task, enum tw_reason reason,
			    struct tw_error *err);
// Lest every inner call stop it, a thread has no breakpoint at the entry of a function that it is
// recursing in. While `run->muted_calls`, this must look now and then whether it was thrown out.
void tw_triggers_check_muted(struct tw_run *run);
// Tells the guardian how the thread is to run from now on.
void tw_triggers_send_plan(struct tw_run *run, const struct tw_task *task);
// These work whether the latency probe or breakpoints time the calls of the trigger.
void tw_triggers_set_threshold(struct tw_run *run, uint64_t ns);
uint64_t tw_triggers_calls_timed(struct tw_run *run);
bool tw_triggers_in_call(struct tw_run *run, struct tw_task *task);
