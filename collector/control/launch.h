/* launch.h: starts a command as our child, with the signal mask, files and limits that it would
 * have had from the shell. */
#pragma once

#include "base/error.h"

#include <signal.h>
#include <stdint.h>

struct tw_child {
	int32_t pid; // 0 for none
	int socket;  // -1 once its exec is known to have worked or failed
};

// The child waits until it is released, and exits if it never is. `mask` becomes its signal mask,
// and `tracer` may trace it.
bool tw_child_start(char **command, const sigset_t *mask, int32_t tracer, struct tw_child *out,
		    struct tw_error *err);
// Returns when the child has exec'ed, or with the errno of its failure.
int tw_child_release(struct tw_child *child);
// Returns its exit status as a shell would give it. Meanwhile, forwards the terminating signals
// from `signal_fd`, except those from the terminal, which it has received too.
int tw_child_wait(struct tw_child *child, int signal_fd);

// Whether this signal asks tickwise to stop recording.
static inline bool tw_is_quit_signal(int signal)
{
	return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}
