/* sampler.h: the recorder of what the kernel does to each thread: page faults, the events of
 * --event and, where tracepoints are allowed, system calls, wake-ups and preemptions.
 *
 * The kernel writes the records, so nothing is added to a probe. */
#pragma once

#include "collector/session/sampling.h"
#include "collector/sources/source.h"

// Joins the session's recorders, after its source, and sets `setup.sampling`. If the kernel allows
// nothing, that is a failure only when an option needs it.
bool tw_sampler_open(struct tw_session *session, const struct tw_sampling_options *options,
		     struct tw_error *err);

// Copies out what happened to the thread since it was last saved. Call it after the source's
// `save`.
bool tw_sampler_save(struct tw_session *session, struct tw_task *task, struct tw_capture *capture,
		     struct tw_error *err);
// Under --on-cpu, how long the thread was switched out between two perf times; otherwise 0.
uint64_t tw_sampler_off_cpu(struct tw_session *session, struct tw_task *task, uint64_t start,
			    uint64_t end);

// For `doctor`: whether a recording would have tracepoints, and could sample an event.
bool tw_sampler_has_tracepoints(struct tw_error *err);
bool tw_sampler_has_event(const char *name, struct tw_error *err);
