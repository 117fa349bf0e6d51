/* diagnose.h: works out why the kernel refused to trace, and what the user can do about it.
 *
 * `doctor`, `run` and `attach` all take their messages from here. Each function is called after the
 * failure, fills in `err` and returns false. */
#pragma once

#include "base/error.h"

#include <stdint.h>

// There is no intel_pt PMU.
bool tw_diagnose_no_pt(struct tw_error *err);
// perf_event_open failed with this errno.
bool tw_diagnose_perf(int error, struct tw_error *err);
// Rings of this many bytes in all could not be mapped; `error` is mmap's errno.
bool tw_diagnose_ring(uint64_t bytes, int error, struct tw_error *err);
// ptrace failed with this errno. `pid` is 0 for a program that we started.
bool tw_diagnose_ptrace(int32_t pid, int error, struct tw_error *err);
