/* session.h: what every part of a recording in progress shares: the options, the traced program,
 * the recorders, the file and the clock. State with one owner is in that owner's own struct. */
#pragma once

#include "base/tsc.h"
#include "collector/ptrace/tracee.h"
#include "collector/session/capture.h"
#include "collector/session/options.h"

// The source, the latency probe, JIT code, the kernel's code, the sampler, the summary and the
// triggers.
#define TW_MAX_RECORDERS 7

struct tw_session {
	const struct tw_record_options *options;
	FILE *notes;
	struct tw_tracee tracee;
	struct {
		struct tw_recorder *items[TW_MAX_RECORDERS];
		size_t len;
	} recorders;
	// Null until the function names in the options are checked and recording begins.
	struct tw_writer *writer;
	// With --full, the one open snapshot; with --summary, what the listener gets next; else
	// null. A source adds to it in any callback, and the main loop empties it. `save` brings
	// the rest.
	struct tw_capture *stream;
	struct tw_listener *listener; // null without --summary
	uint64_t summed_regions;
	bool triggers_are_off; // there are enough snapshots, but the summary goes on
	// Where a source with no ring buffer puts older trace. It joins the thread's next snapshot,
	// and waits in the spool.
	struct tw_capture *backlog;
	struct tw_spool spool;
	bool noted_spool;
	bool file_is_full; // --max-size has cut something, so nothing more is written
	bool by_region;    // threads are recorded only inside --region, or between markers
	const struct tw_task *firing; // while a snapshot is taken at the end of its trigger call
	bool ending;
	bool stopped_early;      // by a limit, and the recording says so
	struct tw_snapshot last; // once `ending`: the final snapshot's reason and thread

	const struct tw_source_caps *caps; // ask this, never which source it is

	struct tw_recorder *jit;     // null if the source has no branches
	struct tw_recorder *sampler; // null if there are no perf events to sample
	// Set by the sampler; may be null. Gives up its locked memory, and says if it had any.
	bool (*stop_sampling)(struct tw_session *session);

	// Set by the source.
	struct tw_recorder *source;
	struct tw_setup setup;
	uint64_t instructions;  // the clock of a source without time
	uint64_t unsaved_bytes; // held by a source with no ring buffer; they count for --max-size
};

// From now on the session calls the recorder, after those that it has, and destroys it at the end.
static inline void tw_session_add_recorder(struct tw_session *session, struct tw_recorder *recorder)
{
	session->recorders.items[session->recorders.len++] = recorder;
}

// The bytes that snapshots may still add to the file under --max-size.
uint64_t tw_session_room(const struct tw_session *session);
// The bytes that may be kept of a trigger call before its end.
uint64_t tw_session_long_call_room(const struct tw_session *session);
// Whether the snapshot that is being taken is the last chance for the thread's trigger call.
static inline bool tw_session_ends_call(const struct tw_session *session,
					const struct tw_task *task)
{
	return session->firing == task || session->ending || task->exited;
}
// Moves a capture from memory to the spool. If that fails, it stays, and a note says why.
void tw_session_spill(struct tw_session *session, struct tw_capture *capture);

// The perf time of a TSC reading; 0 before recording begins.
static inline uint64_t tw_session_time(const struct tw_session *session, uint64_t tsc)
{
	if (!session->writer)
		return 0;
	return session->caps->has_time ? tw_perf_time(&session->setup.conv, tsc)
				       : session->instructions;
}

static inline uint64_t tw_session_now(const struct tw_session *session)
{
	return tw_session_time(session, tw_rdtsc());
}

static inline struct tw_stamp tw_session_stamp(const struct tw_session *session,
					       const struct tw_task *task)
{
	return (struct tw_stamp){ task->process->pid, task->tid, tw_session_now(session) };
}

// Asks the main loop to stop. The first reason stands; TW_REASON_UNKNOWN takes no final snapshot.
static inline void tw_session_end(struct tw_session *session, enum tw_reason reason, int32_t pid,
				  int32_t tid)
{
	if (!session->ending)
		session->last = (struct tw_snapshot){ .reason = reason, .pid = pid, .tid = tid };
	session->ending = true;
}

// The same because of a limit, which the recording then names.
void tw_session_end_early(struct tw_session *session, enum tw_omission_cause cause,
			  enum tw_reason reason);
