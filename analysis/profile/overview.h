/* overview.h: a recording's totals, threads, time resolution and losses. */
#pragma once

#include "analysis/profile/coverage.h"

struct tw_thread_overview {
	const struct tw_thread *thread;
	uint64_t bytes; // of trace
	struct tw_totals totals;
};

struct tw_overview {
	struct tw_totals totals;
	struct tw_coverage coverage;
	size_t snapshots, traced_threads;
	uint64_t bytes;              // of trace
	uint64_t bytes_of_no_thread; // of those: per-CPU trace of no known thread
	bool has_branches;           // otherwise instructions and branches are not counted
	double ipc;                  // instructions per cycle; 0: unknown
	tw_time resolution;          // the smallest measured difference in time; 0: unknown
	bool interpolated; // `resolution` is a mean, and times between timestamps are estimates
	// Those that have trace, and those that the collector could not trace.
	TW_VEC(struct tw_thread_overview) threads;
	tw_objects missing;
	unsigned losses; // enum tw_loss
	bool complete;   // recording neither stopped early nor dropped anything that was asked for
};

// Uses only the filter's snapshot and thread. `out` must start zeroed, and always be freed.
bool tw_overview_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		       struct tw_overview *out, struct tw_error *err);
void tw_overview_free(struct tw_overview *overview);
// The step in which the probes' clock advances; 0 for a recording without probes.
tw_time tw_probe_resolution(const struct tw_recording *recording);
