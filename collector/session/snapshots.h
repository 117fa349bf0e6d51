/* snapshots.h: takes snapshots, decides which to keep and when there are enough, and writes them.
 *
 * Taking one only copies the rings. It is written later, when the firing thread runs again. */
#pragma once

#include "collector/session/capture.h"

struct tw_run;

struct tw_taken {
	struct tw_snapshot facts;
	struct tw_capture capture;
};

// A zeroed one is ready.
struct tw_snapshots {
	struct tw_capture carried;       // trace that has left its ring, for the next snapshot
	TW_VEC(struct tw_taken) waiting; // by time. Under --slowest, until the recording ends
	struct tw_capture_file file;
	uint64_t taken, hits, written; // hits are those that a trigger took
	uint64_t too_fast;             // under --slowest, calls shorter than this would not be kept
	bool noted_buffer, noted_size;
	// After the last slow call, the recording goes on for some ordinary ones.
	bool wants_typical;
	uint64_t typical_calls, typical_by; // a count of calls, and a wall time
};

// Of all threads. `began` is the perf time of the trigger call's entry, or 0.
bool tw_snapshots_take(struct tw_run *run, struct tw_snapshot facts, uint64_t began,
		       struct tw_error *err);
// Of one thread, whose region has just ended.
bool tw_snapshots_take_region(struct tw_run *run, struct tw_task *task, struct tw_snapshot facts,
			      uint64_t began, struct tw_error *err);
// The one that is due when the recording ends, if any is.
bool tw_snapshots_take_last(struct tw_run *run, struct tw_error *err);

// Whether a call of this length would be kept.
bool tw_snapshots_want(const struct tw_run *run, uint64_t duration);
// Saves what a thread that has ended leaves behind.
bool tw_snapshots_carry(struct tw_run *run, struct tw_task *task, struct tw_error *err);
// Drops the oldest of that. Only a birth calls this, so a process that exits keeps all its threads.
void tw_snapshots_make_room(struct tw_run *run);
// Forgets what the thread has recorded so far.
bool tw_snapshots_discard(struct tw_run *run, struct tw_task *task, struct tw_error *err);

// Writes what is ready, and ends the recording at a limit.
bool tw_snapshots_write(struct tw_run *run, struct tw_error *err);
void tw_snapshots_free(struct tw_snapshots *snapshots);
