/* session.h: one recording in progress, as far as a source may use it. */
#pragma once

#include "collector/session/capture.h"
#include "collector/session/options.h"
#include "collector/sources/source.h"

struct tw_guardian;

struct tw_session {
	const struct tw_record_options *options;
	FILE *notes;
	struct tw_setup setup;
	struct tw_recorder *source, *latency;
	struct tw_guardian *guardian;
	struct tw_writer *writer; // there from the first process_begin on
	// With --full, the one open snapshot; else null. A source adds to it in any callback, and
	// the session writes it out afterwards. `save` brings the rest, at the end.
	struct tw_capture *stream;
	uint64_t unsaved_bytes; // that a source with no ring holds; they count towards --max-size
	TW_VEC(struct tw_task *) tasks;
	TW_VEC(struct tw_process *) processes;
};

// Null if there is none.
struct tw_task *tw_session_task(const struct tw_session *session, int32_t tid);

// The thread, and the perf time now.
struct tw_stamp tw_session_stamp(const struct tw_session *session, const struct tw_task *task);

// Tells the session of executable memory that the caller has mapped and announces itself, so that
// it is neither written as anonymous code nor passed to `mapped`.
bool tw_session_claim(struct tw_session *session, struct tw_process *process, uint64_t start,
		      uint64_t size, struct tw_error *err);

struct tw_slow_call {
	struct tw_task *task;
	uint64_t address;            // of the function's entry, at run time
	uint64_t start_tsc, end_tsc; // the thread has been waiting since the second
	uint64_t duration_ns;
	uint64_t args[2];
};

// The latency probe calls this from `service`, and lets the thread go on when it returns. The
// session applies --skip and the limits, takes the snapshot and records the hold.
bool tw_session_slow_call(struct tw_session *session, const struct tw_slow_call *call,
			  struct tw_error *err);

// Records that a source kept a thread waiting between two TSC readings.
void tw_session_held(struct tw_session *session, struct tw_task *task, uint64_t from_tsc,
		     uint64_t until_tsc);
