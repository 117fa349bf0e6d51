/* thread_calls.h: follows a thread's trigger calls and regions by breakpoints.
 *
 * A call is followed by a breakpoint at its entry and one at its return address. It is identified
 * by its stack pointer, and by that return address still being on the stack. So only the outermost
 * of recursive calls counts, and a call left by longjmp or an exception is dropped. Calls of
 * different triggers nest, and the return breakpoint is then the innermost one's. */
#pragma once

#include "collector/triggers/state.h"

// Sends the guardian the thread's debug registers, and whether to single-step it.
void tw_triggers_send_mode(struct tw_tracee *tracee, const struct tw_task *task);
// The thread has exited. If it was in a region, that region's snapshot gets `reason`.
bool tw_triggers_thread_end(struct tw_triggers *triggers, struct tw_task *task,
			    enum tw_reason reason, struct tw_error *err);
// Ends the innermost call if this stop is its return, or lies outside its frame.
bool tw_check_return(struct tw_triggers *triggers, struct tw_task *task,
		     const struct tw_ptrace_event *event, struct tw_error *err);
bool tw_enter_call(struct tw_triggers *triggers, struct tw_task *task,
		   const struct tw_ptrace_event *event, bool is_zone, struct tw_error *err);
bool tw_leave_zone(struct tw_triggers *triggers, struct tw_task *task,
		   const struct tw_ptrace_event *event, struct tw_error *err);
// A thread that recurses loses its entry breakpoint, or every inner call would stop it. Call this
// often while `recursing`: it restores the breakpoint if longjmp or an exception left the call.
void tw_triggers_check_recursing(struct tw_triggers *triggers);
// The TSC at its entry, or 0 outside any call.
uint64_t tw_outermost_call_start(struct tw_recorder *self, struct tw_task *task);
