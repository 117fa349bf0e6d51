/* flow.h: turns a recording's PT packets into timed branches.
 *
 * Chunks of trace are decoded in parallel and delivered in order, on the caller's thread, so the
 * result depends on neither the engine nor the number of jobs.
 *
 * Invariant: within a track, `time` never runs backwards and time_min <= time <= time_max. */
#pragma once

#include "decoder/branch.h"

// Any callback may be null. One that returns false ends the walk with its error.
struct tw_flow_sink {
	void *context;
	bool (*begin)(void *context, const struct tw_track *track, struct tw_error *err);
	bool (*branches)(void *context, const struct tw_branch_batch *batch, struct tw_error *err);
	bool (*end)(void *context, const struct tw_track *track, const struct tw_totals *totals,
		    struct tw_error *err);
};

struct tw_flow;

// Finds the tracks, which is quick for a recording per thread. The recording must outlive it.
bool tw_flow_open(const struct tw_recording *recording, const struct tw_decode_options *options,
		  struct tw_flow **out, struct tw_error *err);
void tw_flow_close(struct tw_flow **flow);

const struct tw_track *tw_flow_tracks(const struct tw_flow *flow, size_t *count);
uint64_t tw_flow_origin(const struct tw_flow *flow); // the perf time of tw_time 0
// TW_UNIT_INSTRUCTIONS also for PT that was recorded with no usable clock.
enum tw_unit tw_flow_unit(const struct tw_flow *flow);

// A callback may start another walk. A stretch that skips chunks begins with a resume too.
bool tw_flow_walk(struct tw_flow *flow, const struct tw_time_range *ranges, size_t count,
		  enum tw_detail detail, const struct tw_flow_sink *sink, struct tw_error *err);
