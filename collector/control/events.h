/* events.h: follows the program through the guardian's ptrace events: clone, fork, exec, stop and
 * exit. Recording begins as soon as the function names of the options have been checked. */
#pragma once

#include "collector/triggers/triggers.h"

struct tw_control {
	struct tw_session *session;
	struct tw_modules *modules;
	struct tw_snapshots *snapshots;
	struct tw_triggers *triggers;
	int32_t root;         // the process that was launched or attached to
	bool executed;        // a launched program has reached its exec
	bool program_started; // its own code may have run, so a failure must leave it running
	bool noted_unreadable;
	uint64_t missed_hits; // that came too late, since the last note on that
};

// Handles the event and resumes its thread.
bool tw_events_handle(struct tw_control *control, const struct tw_ptrace_event *event,
		      struct tw_error *err);

// Prints the note for a TW_PTRACE_STALLED. Returns whether any breakpoint hit was missed.
bool tw_events_note_stall(struct tw_control *control, const struct tw_ptrace_event *event);

// Creates the file, and starts to record the process of this thread.
bool tw_events_begin_recording(struct tw_control *control, struct tw_task *task,
			       struct tw_error *err);
