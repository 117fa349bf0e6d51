/* attach.h: puts the program in the guardian's care. */
#pragma once

#include "collector/control/events.h"
#include "collector/control/launch.h"

// Lets the child exec; recording begins with the events that follow. If the command cannot be
// run, `exec_error` is the errno.
bool tw_join_child(struct tw_events *events, struct tw_child *child, int *exec_error,
		   struct tw_error *err);
// Attaches, and begins recording.
bool tw_join_running(struct tw_events *events, int32_t pid, struct tw_error *err);
