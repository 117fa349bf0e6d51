/* prober.h: the state of the probes in one recording. Private to collector/probe/.
 *
 * One recorder serves as the `probe` source, and as the latency trigger's probe under `pt`. As the
 * second it patches only the trigger, and nobody reads its rings. */
#pragma once

#include "collector/sources/probe/codegen/stubs.h"
#include "collector/sources/probe/process/arena.h"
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
};

struct tw_probed_thread {
	struct tw_slot *slot; // null if it has none
	bool slot_requested;  // it has been offered one
	uint64_t saved;       // the position up to which events were handed over
	uint64_t saved_tsc;   // the time of the last of them
	uint64_t stopped_tsc; // when it ended or was paused; 0 while it is recorded
	struct tw_switches switches;
};

struct tw_prober {
	struct tw_recorder recorder;
	struct tw_session *session;
	struct tw_probe_filter filter;
	struct tw_calibration calibration;
	struct tw_arena_settings settings;
	TW_VEC(struct tw_plan *) plans; // one for each image seen, by their functions' numbers
	uint32_t next_function;
	struct tw_durations durations;        // of the threads that are gone
	TW_VEC(struct tw_probe_event) copied; // from the ring that is being saved
	const struct tw_task *slow_task;      // the thread whose slow call is being reported
	bool costs_written, watching;
	bool noted_no_slot, noted_no_switches;
};

// The session gives each of the two roles its own pointer.
#define tw_prober_data(prober, owner) \
	(*((prober)->filter.records ? &(owner)->source_data : &(owner)->latency_data))
