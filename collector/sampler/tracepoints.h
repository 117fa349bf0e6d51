/* tracepoints.h: finds the kernel's tracepoints, and the layout of their records, in tracefs. */
#pragma once

#include "base/error.h"

#include <stdint.h>

// `name` is like "sched:sched_switch". Gives the config of its perf event.
bool tw_tracepoint_id(const char *name, uint64_t *id, struct tw_error *err);
// The offset of a field in the raw data of its samples.
bool tw_tracepoint_field(const char *name, const char *field, uint32_t *offset,
			 struct tw_error *err);
