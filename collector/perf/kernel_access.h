/* kernel_access.h: finds out whether this process has the privileges to trace the kernel and to
 * read its code. `doctor`, `run` and `attach` all take their message from here. */
#pragma once

#include "base/error.h"

// Fails with TW_UNAVAILABLE, and names each thing that is missing.
bool tw_kernel_check_access(struct tw_error *err);
