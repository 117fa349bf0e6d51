/* capture.h: the contents of one snapshot, on their way from the ring buffers to the file.
 *
 * They are copied to memory, so that tracing resumes before the disk is touched. Those that must
 * wait long, as under --slowest, move to the spool. Sizes are costs, as in fragment.h. */
#pragma once

#include "base/map.h"
#include "collector/ptrace/process.h"
#include "collector/session/fragment.h"
#include "recording/format/probe.h"

// The cost of a thread's FORK, COMM, ITRACE_START and EXIT records.
#define TW_PART_BYTES 256
// The least room that is worth giving to a thread, or to a snapshot.
#define TW_SMALLEST_SHARE 4096

// One thread's records.
struct tw_capture_part {
	const struct tw_task *task; // null once sealed
	int32_t pid, tid;
	uint64_t born, ended; // perf times; the second is 0 for a thread that goes on
	char name[16];
	TW_VEC(struct tw_fragment) fragments; // by time
	// This many fragments hold the start of a long trigger call. A cut takes what follows them.
	size_t pinned;
	uint64_t bytes;
	bool is_cut;
};

// A zeroed one is empty.
struct tw_capture {
	TW_VEC(struct tw_capture_part) parts;
	struct tw_map part_of; // a live task's index in `parts`, by its address
	uint64_t bytes;
	uint64_t unspilled; // added since the last spill
	int error;          // the errno of the first failure, which writing reports
	// What it lacks: threads that lost history, and stretches of trace that were left out.
	uint64_t lost_history[TW_CAUSES], lost_trace[TW_CAUSES];
};

// These copy their bytes. The arguments are those of recording/writer/writer.h.
void tw_capture_trace(struct tw_capture *capture, struct tw_task *task, uint64_t tsc,
		      const void *bytes, size_t len, bool lost_before);
void tw_capture_events(struct tw_capture *capture, struct tw_task *task, uint64_t time,
		       struct tw_probe_batch batch, const struct tw_probe_event *events,
		       size_t count);
// These two are about the time from `from` to `until`, and are dropped if the trace of that time
// is. The samples are from tw_encode_sample, and the blob gets the time `until`.
void tw_capture_samples(struct tw_capture *capture, struct tw_task *task, uint64_t from,
			uint64_t until, const struct tw_buffer *samples);
void tw_capture_blob(struct tw_capture *capture, struct tw_task *task, uint64_t from,
		     uint64_t until, enum tw_blob_kind kind, const struct tw_buffer *blob);
void tw_capture_switch(struct tw_capture *capture, struct tw_task *task, uint64_t time, bool out,
		       bool preempted);
void tw_capture_hold(struct tw_capture *capture, struct tw_task *task, const struct tw_hold *hold);

// The task's part, or null if it has none. The pointer is valid until the capture changes.
struct tw_capture_part *tw_capture_find(const struct tw_capture *capture,
					const struct tw_task *task);
// The latest part of a thread, sealed or not; or null.
struct tw_capture_part *tw_capture_find_tid(const struct tw_capture *capture, int32_t tid);
// Detaches the task's part from it, so that the task may be freed, and copies its current name.
void tw_capture_seal(struct tw_capture *capture, const struct tw_task *task, uint64_t ended);
// Marks the task's records so far as the start of a long trigger call, which a cut spares.
void tw_capture_pin(struct tw_capture *capture, const struct tw_task *task);
// Moves the task's part, or all sealed parts if `task` is null, to a capture that has no such part.
// The counts of what is lacking move too.
void tw_capture_move(struct tw_capture *from, const struct tw_task *task, struct tw_capture *to);
// Moves the parts of all threads but one, all sealed, in place of those that `to` has of them.
void tw_capture_replace(struct tw_capture *from, int32_t except, struct tw_capture *to);
// Moves the records of another capture's part to the end of the same task's part in this one.
void tw_capture_append(struct tw_capture *capture, struct tw_capture_part *part, uint64_t now);
// Drops a part's oldest fragments, while `bytes` are left and they were appended before a TSC.
// Gives the time at which the last of them was appended, or 0.
uint64_t tw_capture_forget(struct tw_capture *capture, struct tw_capture_part *part, uint64_t bytes,
			   uint64_t before);
// Drops the oldest sealed parts until no more than this is left. Gives how many threads that took
// from, leaving out those that an earlier cut has counted.
size_t tw_capture_trim(struct tw_capture *capture, uint64_t bytes, size_t parts);

// Frees a part's fragments. Its bytes are still counted in its capture's.
void tw_capture_part_empty(struct tw_capture_part *part);
// Removes the parts that have been emptied.
void tw_capture_compact(struct tw_capture *capture);
// Keeps an errno, if it is the first.
void tw_capture_fail(struct tw_capture *capture, int error);
// Moves what is in memory to the spool. After a failure, which sets errno, the rest stays there.
bool tw_capture_spill(struct tw_capture *capture, struct tw_spool *spool);

struct tw_capture_file {
	struct tw_writer *writer;
	struct tw_time_conv conv;
	bool streamed;       // a snapshot is written in several captures
	struct tw_map named; // by tid: the birth and name last written
};

// Empties the capture into the open snapshot.
bool tw_capture_write(struct tw_capture *capture, struct tw_capture_file *file,
		      struct tw_error *err);
void tw_capture_free(struct tw_capture *capture);
