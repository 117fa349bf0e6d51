/* recorder.h: under --kernel, keeps the kernel's code with the recording, and each change to it.
 *
 * The code is copied once, before the program is traced. The kernel's TEXT_POKE and KSYMBOL records
 * are collected from before that, on every CPU, so no change falls between the two. */
#pragma once

#include "collector/sources/source.h"

// Adds its recorder to the session, if the source traces the kernel.
bool tw_kernel_recorder_open(struct tw_session *session, struct tw_error *err);
