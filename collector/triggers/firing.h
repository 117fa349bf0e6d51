/* firing.h: decides whether a hit or a finished call gets a snapshot, and takes it. */
#pragma once

#include "collector/triggers/state.h"

// Null if memory runs out.
struct tw_thread_calls *tw_thread_calls_of(struct tw_task *task);
// Whether --skip uses up this hit.
bool tw_trigger_is_skipped(struct tw_triggers *triggers);
// Takes the snapshot if it is wanted. `began` is the perf time of the call's start, or 0.
bool tw_trigger_fire(struct tw_triggers *triggers, struct tw_held_call held,
		     struct tw_snapshot info, uint64_t began, struct tw_error *err);
struct tw_snapshot tw_trigger_snapshot(const struct tw_task *task, enum tw_reason reason,
				       uint64_t time, uint64_t address,
				       const uint64_t args[TW_CALL_ARGS]);
// For a source that times calls itself; `context` is the triggers.
bool tw_trigger_on_slow_call(void *context, const struct tw_slow_call *call, struct tw_error *err);
// The thread's own clock, which stands still while tickwise keeps it stopped.
uint64_t tw_running_time(const struct tw_session *session, const struct tw_task *task,
			 uint64_t tsc);
