/* checks.h: tries ptrace and perf events on processes of our own, and explains any failure. */
#pragma once

#include "base/error.h"

// Traces a child, as `run` does, or with `attach` a process that is not the tracer's descendant.
bool tw_check_ptrace(bool attach, struct tw_error *err);
bool tw_check_perf(struct tw_error *err);
