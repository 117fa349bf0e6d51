/* prober.h: the state of the probes in one recording. Private to collector/probe/.
 *
 * One recorder serves as the `probe` source, and as the latency trigger's probe under `pt`. As the
 * second it patches only the trigger, and nobody reads its rings. */
#pragma once

#include "collector/sources/probe/arena.h"
#include "collector/sources/probe/calibrate.h"
#include "collector/sources/probe/stubs.h"
#include "collector/sources/probe/switches.h"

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
	bool seated;          // it has been offered one
	uint64_t saved;       // the position up to which events were handed over
	uint64_t saved_tsc;   // the time of the last of them
	uint64_t stopped_tsc; // when it ended or was paused; 0 while it is recorded
	struct tw_switches switches;
};

struct tw_prober {
	struct tw_recorder recorder;
	struct tw_session *session;
	struct tw_chooser chooser;
	struct tw_calibration calibration;
	struct tw_arena_settings settings;
	TW_VEC(struct tw_plan *) plans; // one for each image seen, by their functions' numbers
	uint32_t next_function;
	struct tw_durations durations;        // of the threads that are gone
	TW_VEC(struct tw_probe_event) copied; // from the ring that is being saved
	const struct tw_task *firing;         // the thread whose slow call is being reported
	bool costs_written, watching;
	bool noted_unseated, noted_no_switches;
};

// The session gives each of the two roles its own pointer.
#define tw_prober_data(prober, owner) \
	(*((prober)->chooser.records ? &(owner)->source_data : &(owner)->latency_data))

// source.c

extern const struct tw_recorder_ops tw_prober_ops;
// Gives a stopped thread its ring, if its process has an arena.
bool tw_prober_seat(struct tw_prober *prober, struct tw_task *task, struct tw_error *err);

// plans.c

// Finds or makes the plan of a module's image. `*out` is null for code that never gets probes.
bool tw_prober_plan(struct tw_prober *prober, int32_t tid, const struct tw_module *module,
		    struct tw_plan **out, struct tw_error *err);
void tw_prober_note_coverage(const struct tw_prober *prober);

// install.c

// Puts a module's probes into the process of `task`, which is stopped.
bool tw_prober_install(struct tw_prober *prober, struct tw_task *task,
		       const struct tw_module *module, struct tw_error *err);

// announce.c

// Keeps the patched image and the stubs as ELF files, and records that they are mapped from now on.
bool tw_announce_patches(struct tw_session *session, const struct tw_task *task,
			 const struct tw_module *module, const struct tw_code_block *stubs,
			 const tw_patches *patches, struct tw_error *err);

// store.c

// Begins a blob.
void tw_store_part(struct tw_buffer *blob, enum tw_probe_part part, const void *fixed, size_t size);
// Does nothing the second time.
bool tw_store_plan(struct tw_prober *prober, const struct tw_module *module, struct tw_plan *plan,
		   struct tw_error *err);
bool tw_store_histogram(struct tw_prober *prober, const struct tw_durations *durations,
			struct tw_error *err);
void tw_durations_add(struct tw_durations *sum, const struct tw_durations *more);

// ring.c

// Hands over what a thread's ring has gained. Unless `whole`, more is to come in this capture.
bool tw_ring_save(struct tw_prober *prober, struct tw_task *task, struct tw_capture *capture,
		  bool whole, struct tw_error *err);
