/* events.h: follows the program from one of the guardian's events to the next. */
#pragma once

#include "collector/ptrace/guardian/protocol.h"
#include "collector/session/run.h"

// Handles the event and lets its thread go on.
bool tw_events_handle(struct tw_run *run, const struct tw_ptrace_event *event,
		      struct tw_error *err);

// Creates the file, and starts to record the process of a stopped thread.
bool tw_events_begin_recording(struct tw_run *run, struct tw_task *task, struct tw_error *err);
