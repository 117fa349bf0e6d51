/* prober.h: the state of the probes in one recording. Private to collector/sources/probe/.
 *
 * A prober has one of two roles: the `probe` source, or the timer of the latency trigger under
 * `pt`. As the timer it patches only the trigger function, and its ring buffers are never read. */
#pragma once

#include "collector/sources/probe/codegen/stubs.h"
#include "collector/sources/probe/plan/planner.h"
#include "collector/sources/probe/process/arena.h"
#include "collector/sources/probe/tally.h"
#include "collector/sources/probe/timing/calibrate.h"
#include "collector/sources/probe/timing/switches.h"

// A plan, applied in one process.
struct tw_installation {
	const struct tw_plan *plan;
	uint64_t bias;
	uint64_t stubs; // their address
};

struct tw_probed_process {
	struct tw_arena *arena; // null until something is patched
	TW_VEC(struct tw_installation) installations;
	TW_VEC(uint64_t) unused_stubs; // the addresses of those whose module is gone
	bool may_lack_drops; // it was forked, perhaps just before its parent's probes were dropped
	bool lost_probes;    // and the recording says so
	double cpu_ns;       // its CPU time, as overhead.c last read it
	uint64_t cpu_read;   // the TSC then, or 0
};

// How far a ring has been read.
struct tw_ring_cursor {
	uint64_t position;
	uint64_t tsc;    // of the last event before it, or 0
	uint64_t paused; // ticks of the thread's pauses before `position`
};

// What long_call.c has copied of a trigger call that is still running. A zeroed one has none.
struct tw_long_call {
	bool active;
	bool is_full;         // there is no room for more before its end
	uint64_t head, start; // the ring position and the TSC of its entry
	uint32_t sp;
	struct tw_ring_cursor copied;
	uint64_t switches_until; // the TSC up to which they are copied; 0 before the first copy
	uint64_t lost_until;     // the TSC of the first event, if the call's start was overwritten
	struct tw_capture capture;
};

struct tw_probed_thread {
	struct tw_slot *slot; // null if it has none
	bool slot_requested;  // assignment has been tried
	bool dropped;         // its slot is no longer written to
	struct tw_ring_cursor saved;
	struct tw_long_call long_call;
	uint64_t counted;     // the ring position up to which overhead.c has counted events
	uint64_t stopped_tsc; // when it ended or was paused; 0 while it is recorded
	struct tw_switches switches;
};

// What overhead.c has counted since the probes were last within their budget.
struct tw_overhead {
	uint64_t counted_tsc;
	double events, cpu_ns, budget_ns, debt_ns;
	tw_tally tally;
	uint64_t dropped; // functions, in the whole run
	bool noted_trigger;
};

struct tw_prober {
	struct tw_recorder recorder;
	struct tw_session *session;
	struct tw_probe_filter filter;
	struct tw_calibration calibration;
	struct tw_arena_settings settings;
	TW_VEC(struct tw_plan *) plans; // one per image, in order of function number
	uint32_t next_function;
	struct tw_durations durations;        // of the threads that have exited
	TW_VEC(struct tw_probe_event) copied; // from the ring that is being saved
	const struct tw_task *slow_task;      // the thread whose slow call is being reported
	uint64_t limits_checked;              // the TSC then
	struct tw_overhead overhead;
	bool costs_written, watching;
	bool noted_no_slot, noted_no_switches, noted_dropped, noted_lost_probes;
};

// A process or thread has a separate data pointer for each of the two roles.
#define tw_prober_data(prober, owner) \
	(*((prober)->filter.records ? &(owner)->source_data : &(owner)->latency_data))

// The thread's slot, or null.
static inline struct tw_slot *tw_prober_slot(const struct tw_prober *prober, struct tw_task *task)
{
	const struct tw_probed_thread *thread = tw_prober_data(prober, task);
	return thread ? thread->slot : NULL;
}
