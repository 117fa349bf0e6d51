/* loop.h: the main loop, which waits for the guardian, the recorders, signals and timers. */
#pragma once

#include "collector/control/events.h"

// Returns when something has ended the session. Sets `interrupted` if that was a signal sent to us
// alone, not by the terminal.
bool tw_loop(struct tw_control *control, int signal_fd, bool *interrupted, struct tw_error *err);
