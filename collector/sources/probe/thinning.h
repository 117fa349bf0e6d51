/* thinning.h: reduces a thread's probe events to their upper levels.
 *
 * Each long run of short calls is replaced by a few events that say when it began and ended, and
 * how many probes it ran. Whatever takes long stays, with its entry and its exit. */
#pragma once

#include "recording/format/probe.h"

// A call, or the time between two, is short if it takes fewer than `ticks`. A call that begins or
// ends outside these events stays. Works in place, updates `count`, and adds the number of runs
// that were replaced to `runs`. False, with nothing changed, if memory runs out.
bool tw_thin_events(struct tw_probe_event *events, size_t *count, uint64_t ticks, uint64_t *runs);
