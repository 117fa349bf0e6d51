/* go_calls.h: follows trigger calls and regions in Go, where they belong to goroutines. */
#pragma once

#include "collector/triggers/state.h"

bool tw_go_enter_call(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, const struct tw_goroutine *goroutine,
		      struct tw_error *err);
bool tw_go_check_return(struct tw_triggers *triggers, struct tw_task *task,
			const struct tw_ptrace_event *event, struct tw_error *err);
// A goroutine that is preempted while it waits at a breakpoint comes back to it by a return, whose
// address is still below the stack pointer.
bool tw_go_is_retry(const struct tw_task *task, const struct tw_ptrace_event *event,
		    struct tw_triggers *triggers);
bool tw_go_thread_begin(struct tw_recorder *self, struct tw_task *task, struct tw_error *err);
void tw_go_process_end(struct tw_recorder *self, struct tw_process *process);
