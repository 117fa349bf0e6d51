/* parse.h: the state of a recording that is being read, shared by the files that read it.
 *
 * The file is scanned once. Its records come in no useful order, so each is handed to the part
 * that gathers its kind, and each part is settled when the scan has ended. */
#pragma once

#include "base/buffer.h"
#include "base/file.h"
#include "recording/cache/objects.h"
#include "recording/reader/events.h"
#include "recording/reader/recording.h"

struct tw_clock_pair {
	uint64_t time, wall_ns;
};

// What an open recording holds besides what it shows.
struct tw_opened {
	struct tw_recording recording;
	struct tw_mapped file;
	struct tw_objects *objects;
	TW_VEC(struct tw_space *) spaces;
	TW_VEC(struct tw_clock_pair) clock; // by time
	TW_VEC(void *) copies;
};

// A change to a thread or a process.
struct tw_change {
	uint64_t time, order;
	uint32_t type; // PERF_RECORD_COMM, _FORK or _MMAP
	int32_t pid, tid, ppid, ptid;
	bool exec; // a COMM comes with an exec; a FORK was made up and inherits no mappings
	const char *name;
	uint64_t start, size, offset;
	struct tw_inode inode;
	struct tw_build_id build_id;
};

// One record's worth of trace.
struct tw_chunk {
	struct tw_piece piece;
	uint64_t offset; // among all the bytes that its buffer ever held
	uint32_t snapshot;
	int32_t tid, cpu;
	bool sampled; // it came inside a sample, and has no offset
};

// A buffer was full at this offset.
struct tw_loss {
	int32_t tid, cpu;
	uint64_t offset;
};

struct tw_intake {
	struct tw_opened *opened;
	struct tw_recording *recording; // the same
	struct tw_events events;
	struct tw_map names;  // by hash
	uint64_t first, last; // of the times that are not 0

	bool has_pt, has_other_trace;
	uint64_t info[TW_INFO_WORDS];
	TW_VEC(struct tw_build_id) build_ids;
	struct tw_map build_id_of_name; // counted from 1

	struct tw_map thread_of_tid;
	TW_VEC(struct tw_change) changes;
	size_t mappings;
	uint64_t lost_records;

	TW_VEC(struct tw_chunk) chunks;
	TW_VEC(struct tw_loss) losses;
	uint64_t next_queue; // in perf's snapshots, a lower one than this begins another snapshot

	struct tw_buffer blob; // the parts so far
	uint64_t padding;      // these two are about the next record of trace
	bool lost_before;
};

// intake.c. Those that give a pointer give null when memory runs out.
bool tw_intake_file(struct tw_opened *opened, FILE *notes, struct tw_error *err);
// Equal texts give equal pointers, which last as long as the recording.
const char *tw_intake_name(struct tw_intake *intake, const char *text);
const void *tw_intake_copy(struct tw_intake *intake, const void *bytes, size_t len);
void tw_intake_saw_time(struct tw_intake *intake, uint64_t time);
// Fails if there are already `limit` of `what`.
bool tw_intake_has_room(const struct tw_intake *intake, size_t count, size_t limit,
			const char *what, struct tw_error *err);

// intake_setup.c
void tw_intake_trace_info(struct tw_intake *intake, struct tw_record *record);
bool tw_intake_feature(struct tw_intake *intake, struct tw_record *record, struct tw_error *err);
void tw_settle_setup(struct tw_intake *intake);

// intake_additions.c
bool tw_intake_addition(struct tw_intake *intake, struct tw_record *record,
			const struct tw_sample *sample, struct tw_error *err);

// intake_sideband.c
// Adds the thread if it is new. A negative `pid` is unknown. Null on failure.
struct tw_thread *tw_intake_thread(struct tw_intake *intake, int32_t pid, int32_t tid,
				   struct tw_error *err);
bool tw_intake_sideband(struct tw_intake *intake, struct tw_record *record,
			const struct tw_sample *sample, struct tw_error *err);

// settle_threads.c
bool tw_settle_threads(struct tw_intake *intake, struct tw_error *err);

// intake_trace.c
bool tw_intake_add_snapshot(struct tw_intake *intake, const struct tw_snapshot *snapshot,
			    struct tw_error *err);
bool tw_intake_trace(struct tw_intake *intake, struct tw_record *record, struct tw_error *err);
bool tw_intake_sampled_trace(struct tw_intake *intake, const struct tw_record *record,
			     const struct tw_sample *sample, struct tw_error *err);
bool tw_intake_loss(struct tw_intake *intake, struct tw_record *record,
		    const struct tw_sample *sample, struct tw_error *err);
// Ends the snapshot that perf, or a killed recorder, left open.
bool tw_intake_end_last_snapshot(struct tw_intake *intake, struct tw_error *err);

// settle_streams.c
bool tw_settle_streams(struct tw_intake *intake, struct tw_error *err);
