/* flow.h: turns a recording's PT packets into timed branches.
 *
 * Chunks of trace are decoded in parallel and delivered in order, on the caller's thread, so the
 * result depends on neither the engine nor the number of jobs.
 *
 * Invariant: within a track, `time` never runs backwards and time_min <= time <= time_max. */
#pragma once

#include "decoder/track.h"

enum tw_branch_kind {
	TW_BRANCH_CALL, // `from + len` is its return address
	TW_BRANCH_RETURN,
	TW_BRANCH_JUMP,
	TW_BRANCH_TAKEN,
	TW_BRANCH_NOT_TAKEN, // `to` is the next instruction
	TW_BRANCH_SYSCALL,   // the instruction at `from` ran and left user space; `to` is 0
	TW_BRANCH_INTERRUPT, // user space was left before `from` ran; `to` is 0
	TW_BRANCH_RESUME,    // flow is known from `to` on: first in a track, and after the kinds
			     // around
	TW_BRANCH_GAP, // flow is unknown until the next resume; `from` is where it was lost, or 0
	// The rest are not branches of the program, and `branches` does not list them.
	TW_BRANCH_TX_BEGIN,
	TW_BRANCH_TX_COMMIT,
	TW_BRANCH_TX_ABORT, // rolled back; an interrupt and a resume at the handler follow
	TW_BRANCH_END,      // a track that ends in user space ends before `from`
};

enum tw_branch_flag {
	TW_BRANCH_INDIRECT = 1 << 0,
	TW_BRANCH_STAMPED = 1 << 1, // it carries a time of its own
};

// Addresses are those of run time. Kernel trace in perf's files is passed over, as if it were off.
struct tw_branch {
	uint64_t from, to;
	tw_time time; // when it retired, as estimated by instruction count between the bounds
	tw_time time_min, time_max;
	uint32_t instructions; // run since the event before, this branch included
	uint8_t kind;          // enum tw_branch_kind
	uint8_t flags;         // enum tw_branch_flag
	uint8_t len;           // of the instruction at `from`
	uint8_t gap;           // enum tw_gap
};

enum tw_detail {
	TW_DETAIL_TOTALS, // no batches
	// What can change a stack: all but the direct jumps and conditionals that stay in one
	// tw_symbol. A call to the next instruction is still a call here.
	TW_DETAIL_CALLS,
	TW_DETAIL_BRANCHES,
};

// Never empty, and valid only during the callback.
struct tw_branch_batch {
	const struct tw_branch *items;
	size_t len;
	const struct tw_view *view; // the mappings for all of its addresses
	uint64_t position;          // of its chunk, counted like tw_track.position
	double cycles_per_ns;       // of the core about then; 0: unknown
};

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
