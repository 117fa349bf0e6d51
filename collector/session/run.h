/* run.h: all of a session's state, for the files that make up the session. Sources see only its
 * first member. */
#pragma once

#include "collector/session/image_cache.h"
#include "collector/session/session.h"
#include "collector/session/snapshots.h"

struct tw_run {
	struct tw_session session;
	int32_t root; // the process that was launched or attached to
	char *command;
	// Until the names that the user gave are checked, no source hears of the program.
	bool recording;
	bool executed;        // a launched program has got as far as its exec
	bool program_started; // so that a failure must leave it running

	bool ending;
	bool interrupted;       // by a signal that was sent to us alone, not by the terminal
	struct tw_snapshot end; // why, and in which thread

	struct tw_map task_by_tid;
	struct tw_shelf shelf;
	struct tw_snapshots snapshots;

	bool by_region; // threads are recorded only inside --region, or between markers
	bool entered_region, noted_unreadable;
	bool found[2]; // the name of --trigger or --region, and that of --trigger-entry
	struct tw_error unknown[2]; // why each was not there at the start
	uint64_t skipped;           // hits that --skip has used up
	uint64_t slower_than;       // the shortest call that is slow, in the clock's unit
	uint64_t calls_timed;       // by breakpoints
	size_t muted_calls;
	uint64_t forks, mappings_written;

	unsigned stops; // tw_tracee_stop_all, nested
	uint64_t stopped_tsc;
};

static inline struct tw_run *tw_run_of(struct tw_session *session)
{
	return (struct tw_run *)session;
}

// The source, and then the latency probe if there is one.
#define tw_run_each_recorder(recorder, run) \
	for (struct tw_recorder *recorder = (run)->session.source; recorder; \
	     recorder = recorder == (run)->session.latency ? NULL : (run)->session.latency)

// Calls a callback that may be null, and can fail.
#define tw_recorder_try(recorder, callback, ...) \
	(!(recorder)->ops->callback || (recorder)->ops->callback(recorder, __VA_ARGS__))

uint64_t tw_run_time(const struct tw_run *run, uint64_t tsc);
uint64_t tw_run_now(const struct tw_run *run);
uint64_t tw_wall_ns(void);

static inline enum tw_unit tw_run_unit(const struct tw_run *run)
{
	return run->session.setup.source == TW_SOURCE_STEP ? TW_UNIT_INSTRUCTIONS : TW_UNIT_NS;
}

// Asks the main loop to stop. The first reason stands; TW_REASON_UNKNOWN takes no last snapshot.
void tw_run_end(struct tw_run *run, enum tw_reason reason, int32_t pid, int32_t tid);
