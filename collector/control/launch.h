/* launch.h: starts a command as our child, with all that it would have had from the shell. */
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
// Gives its status as a shell would. Meanwhile, passes on signals from `signal_fd` that the
// terminal did not send to it too.
int tw_child_wait(struct tw_child *child, int signal_fd);
