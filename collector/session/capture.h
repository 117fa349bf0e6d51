/* capture.h: the contents of one snapshot, on their way from the ring buffers to the file.
 *
 * They wait in memory, so that tracing resumes before the disk is touched, and so that --slowest
 * can drop a snapshot for a slower one. The arguments are those of recording/writer/writer.h. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "collector/ptrace/process.h"
#include "recording/writer/writer.h"

// One thread's records.
struct tw_capture_part {
	const struct tw_task *task; // null once sealed
	int32_t pid, tid;
	uint64_t born, ended; // perf times; the second is 0 for a thread that goes on
	char name[16];
	struct tw_buffer records;
};

// A zeroed one is empty.
struct tw_capture {
	TW_VEC(struct tw_capture_part) parts;
	struct tw_map part_of; // a live task's index in `parts`, by its address
	uint64_t bytes;
	bool failed;
};

// These copy their bytes. A failure is kept, and reported when the capture is written.
void tw_capture_trace(struct tw_capture *capture, struct tw_task *task, uint64_t tsc,
		      const void *bytes, size_t len, bool lost_before);
void tw_capture_blob(struct tw_capture *capture, struct tw_task *task, uint64_t time,
		     enum tw_blob_kind kind, const void *bytes, size_t len);
void tw_capture_switch(struct tw_capture *capture, struct tw_task *task, uint64_t time, bool out,
		       bool preempted);
void tw_capture_hold(struct tw_capture *capture, struct tw_task *task, const struct tw_hold *hold);

// The task's part, or null if it has none. The pointer is valid until the capture changes.
struct tw_capture_part *tw_capture_find(const struct tw_capture *capture,
					const struct tw_task *task);
// Detaches the task's part from it, so that the task may be freed, and copies its current name.
void tw_capture_seal(struct tw_capture *capture, const struct tw_task *task, uint64_t ended);
// Moves the task's part, or all sealed parts if `task` is null, to a capture that has no such part.
void tw_capture_move(struct tw_capture *from, const struct tw_task *task, struct tw_capture *to);
// Drops the oldest sealed parts until no more than this is left.
void tw_capture_trim(struct tw_capture *capture, uint64_t bytes, size_t parts);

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
