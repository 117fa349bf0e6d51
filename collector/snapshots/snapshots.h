/* snapshots.h: takes snapshots, and decides which to keep and when there are enough.
 *
 * Taking one only copies the ring buffers to memory. It is written by a later tw_snapshots_write,
 * when the thread that fired the trigger runs again. */
#pragma once

#include "collector/snapshots/modules.h"
#include "collector/snapshots/pending.h"

// What may wait in memory, beside the snapshot that is being taken.
#define TW_UNSPILLED_BYTES (4 << 20)

// All but the first two members start as zero.
struct tw_snapshots {
	struct tw_session *session;
	struct tw_modules *modules;
	// For the next snapshot: the trace of threads that have exited, and what --full streams.
	struct tw_capture backlog;
	tw_pending_list pending; // under --slowest, until the recording ends
	struct tw_capture_file file;
	uint64_t taken, hits, written; // hits are those that a trigger took
	uint64_t forks;                // written; they count towards the file's limit on threads
	uint64_t min_duration;         // of a slow call that would be kept, in the clock's unit
	bool pending_is_fitted;        // to --max-size, since the last was added
	bool noted_buffer;
	// After the last slow call, recording goes on to catch ordinary calls to compare it with,
	// until the count of timed calls or the wall clock reaches these.
	bool wants_typical;
	uint64_t typical_calls, typical_deadline;
};

// Of all threads. `began` is the perf time of the trigger call's entry, or 0.
bool tw_snapshots_take(struct tw_snapshots *snapshots, struct tw_snapshot info, uint64_t began,
		       struct tw_error *err);
// Of one thread, whose region has just ended.
bool tw_snapshots_take_region(struct tw_snapshots *snapshots, struct tw_task *task,
			      struct tw_snapshot info, uint64_t began, struct tw_error *err);
// The one of ordinary calls that follows the last slow call, if it is due.
bool tw_snapshots_take_typical(struct tw_snapshots *snapshots, struct tw_error *err);
// The one that is due when the recording ends, if any is.
bool tw_snapshots_take_last(struct tw_snapshots *snapshots, struct tw_error *err);

// Ends the session with `reason`, but a summary only goes on without further snapshots.
void tw_snapshots_stop_triggers(struct tw_snapshots *snapshots, enum tw_reason reason);
// Tells every timer that only calls longer than this are wanted.
void tw_snapshots_set_threshold(struct tw_snapshots *snapshots, uint64_t threshold);
// Moves the history of a thread that has exited to the backlog.
bool tw_snapshots_save_exited(struct tw_snapshots *snapshots, struct tw_task *task,
			      struct tw_error *err);
// Drops the oldest of those. Call it only when a thread starts, so that a process that exits keeps
// the history of all its threads.
void tw_snapshots_trim_backlog(struct tw_snapshots *snapshots);
// Drops what the thread has recorded so far.
bool tw_snapshots_discard(struct tw_snapshots *snapshots, struct tw_task *task,
			  struct tw_error *err);

void tw_snapshots_free(struct tw_snapshots *snapshots);
