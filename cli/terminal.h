/* terminal.h: keeps the terminal for a full-screen view, and gives it back however tickwise ends.
 *
 * What the traced command and the collector write meanwhile is held in an unlinked file, and
 * printed afterwards. No handler runs after SIGKILL, so a small process, tw-terminal, waits to
 * clean up. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

// A zeroed one holds nothing.
struct tw_terminal {
	FILE *held;
	int streams[3]; // copies of the standard ones while they are redirected; else -1
	pid_t keeper;
	struct tw_terminal_modes *modes; // shared with the keeper
};

// Whether stdin and stdout are a terminal that can be drawn on, with tickwise in its foreground.
bool tw_terminal_is_usable(void);
// Call this before any thread is started. It redirects the standard streams that lead to a
// terminal, for a command to inherit. `terminal` must be released even after a failure.
bool tw_terminal_take(struct tw_terminal *terminal, struct tw_error *err);
void tw_terminal_undo_redirection(struct tw_terminal *terminal);
// Tells the keeper that the screen has just been opened, or closed.
void tw_terminal_mark_screen(struct tw_terminal *terminal, bool open);
// Prints what has been held since the last call.
void tw_terminal_print_held(struct tw_terminal *terminal);
void tw_terminal_release(struct tw_terminal *terminal);
