/* triggers.h: turns breakpoint hits and slow calls into snapshots, alike for all sources. */
#pragma once

#include "collector/triggers/thread_calls.h"

// Joins the session's recorders, after all that time calls. tw_names_free releases `names`.
void tw_triggers_init(struct tw_triggers *triggers, struct tw_snapshots *snapshots);

// Handles a stop of a recorded thread, and leaves it stopped.
bool tw_triggers_stop(struct tw_triggers *triggers, struct tw_task *task,
		      const struct tw_ptrace_event *event, struct tw_error *err);
