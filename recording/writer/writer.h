/* writer.h: appends a live recording to a perf.data file that perf can decode too.
 *
 * Invariant: whenever the writer dies, every snapshot that was ended is readable. */
#pragma once

#include "base/error.h"
#include "image/image.h"
#include "recording/format/metadata.h"

struct tw_writer;

// An existing file becomes PATH.old. The new one is readable by its owner alone; under sudo, it
// and the kept images belong to the calling user.
bool tw_writer_create(const char *path, const struct tw_setup *setup, FILE *notes,
		      struct tw_writer **out, struct tw_error *err);
// For a recording that is not live: it gets its name only when it is finished.
bool tw_writer_create_whole(const char *path, const struct tw_setup *setup, FILE *notes,
			    struct tw_writer **out, struct tw_error *err);
// Writes the tables that only perf needs, and closes the file.
bool tw_writer_finish(struct tw_writer *writer, struct tw_error *err);
void tw_writer_destroy(struct tw_writer **writer);
uint64_t tw_writer_size(const struct tw_writer *writer);

// Whom a sideband record is about, and its perf time. What held before recording began has time 0.
struct tw_stamp {
	int32_t pid, tid;
	uint64_t time;
};

struct tw_mmap {
	uint64_t start, size, offset;
	const char *name;
	struct tw_build_id build_id;
};

// These buffer a record. A failure is kept, and reported by the next function that returns bool.
void tw_writer_comm(struct tw_writer *writer, struct tw_stamp stamp, const char *name, bool exec);
void tw_writer_mmap(struct tw_writer *writer, struct tw_stamp stamp, const struct tw_mmap *mmap);
void tw_writer_fork(struct tw_writer *writer, struct tw_stamp child, int32_t ppid, int32_t ptid);
void tw_writer_exit(struct tw_writer *writer, struct tw_stamp stamp);
void tw_writer_switch(struct tw_writer *writer, struct tw_stamp stamp, bool out, bool preempted);
void tw_writer_hold(struct tw_writer *writer, const struct tw_hold *hold);
// The thread ran, but could not be traced.
void tw_writer_untraced(struct tw_writer *writer, struct tw_stamp stamp);
// Pairs a perf time with CLOCK_REALTIME. The first and the last pair also bound the run.
void tw_writer_clock(struct tw_writer *writer, uint64_t time, uint64_t wall_ns);
// Of any size. One with a tid belongs to the open snapshot; one with tid 0, to the whole run.
void tw_writer_blob(struct tw_writer *writer, struct tw_stamp stamp, enum tw_blob_kind kind,
		    const void *bytes, size_t len);

// Keeps an image by build-id, so that it outlives a rebuild. `path` is where its bytes can be read
// now. Gives the id for tw_writer_mmap, made from the contents if the file has none. A cache
// that cannot be written is worth a note, and is no failure.
bool tw_writer_keep_file(struct tw_writer *writer, const char *name, const char *path,
			 struct tw_build_id *id, struct tw_error *err);
bool tw_writer_keep_bytes(struct tw_writer *writer, const char *name, const void *bytes, size_t len,
			  struct tw_build_id *id, struct tw_error *err);

// Adds PT bytes to the open snapshot. They carry on from the thread's last bytes in it, even in
// mid-packet, unless `lost_before`. `tsc` is a full TSC from about when they were copied.
// From a ring, give all of one thread's bytes before the next thread's: perf takes each record of
// such a file for a snapshot of its own.
bool tw_writer_trace(struct tw_writer *writer, struct tw_stamp stamp, uint64_t tsc,
		     const void *bytes, size_t len, bool lost_before, struct tw_error *err);

// Ends the open snapshot, and returns when it is on disk.
bool tw_writer_end_snapshot(struct tw_writer *writer, const struct tw_snapshot *snapshot,
			    struct tw_error *err);
