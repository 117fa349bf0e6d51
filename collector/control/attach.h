/* attach.h: has the guardian trace the program, whether we launch it or it is already running. */
#pragma once

#include "collector/control/events.h"
#include "collector/control/launch.h"

// Lets the child exec; recording begins with the ptrace events that follow. If the command cannot
// be run, sets `exec_error` to the errno.
bool tw_attach_child(struct tw_control *control, struct tw_child *child, int *exec_error,
		     struct tw_error *err);
// Attaches, and begins recording.
bool tw_attach_running(struct tw_control *control, int32_t pid, struct tw_error *err);
