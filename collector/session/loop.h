/* loop.h: the session's main loop, which waits for the guardian, the sources, signals and timers.
 */
#pragma once

#include "collector/session/run.h"

// Returns when something has ended the recording.
bool tw_loop(struct tw_run *run, int signal_fd, struct tw_error *err);
