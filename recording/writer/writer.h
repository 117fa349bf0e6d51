/* writer.h: writes a recording, as it happens, to a perf.data file that perf can decode too.
 *
 * Invariant: even if the writer is killed, every snapshot that was ended is readable. */
#pragma once

#include "image/image.h"
#include "recording/format/listener.h"
#include "recording/format/omission.h"
#include "recording/writer/trace.h"

// An existing file is renamed to PATH.old. The new one has mode 0600. Under sudo, it and the cached
// images belong to the invoking user.
bool tw_writer_create(const char *path, const struct tw_setup *setup, FILE *notes,
		      struct tw_writer **out, struct tw_error *err);
// The same, except that the file appears only when it is finished.
bool tw_writer_create_atomic(const char *path, const struct tw_setup *setup, FILE *notes,
			     struct tw_writer **out, struct tw_error *err);
// Writes the feature sections, which only perf needs, and closes the file.
bool tw_writer_finish(struct tw_writer *writer, struct tw_error *err);
// Makes the file of tw_writer_create_atomic appear now. Otherwise it does nothing.
bool tw_writer_publish(struct tw_writer *writer, struct tw_error *err);
void tw_writer_destroy(struct tw_writer **writer);
uint64_t tw_writer_size(const struct tw_writer *writer);
// An upper bound on the size after tw_writer_finish, if nothing is added before that.
uint64_t tw_writer_final_size(const struct tw_writer *writer);

// From now on the listener gets the records about processes and the whole run too. `time` is when
// recording began.
void tw_writer_listen(struct tw_writer *writer, struct tw_listener *listener, uint64_t time);

// These buffer a record. A failure is reported by the next function that returns bool.
void tw_writer_comm(struct tw_writer *writer, struct tw_stamp stamp, const char *name, bool exec);
void tw_writer_mmap(struct tw_writer *writer, struct tw_stamp stamp, const struct tw_mmap *mmap);
void tw_writer_fork(struct tw_writer *writer, struct tw_stamp child, int32_t ppid, int32_t ptid);
void tw_writer_exit(struct tw_writer *writer, struct tw_stamp stamp);
void tw_writer_switch(struct tw_writer *writer, struct tw_stamp stamp, bool out, bool preempted);
void tw_writer_hold(struct tw_writer *writer, const struct tw_hold *hold);
// The thread ran, but could not be traced.
void tw_writer_untraced(struct tw_writer *writer, struct tw_stamp stamp,
			enum tw_omission_cause cause);
// Adds to the count of an omission. The sums are written when a snapshot or the file ends.
void tw_writer_omit(struct tw_writer *writer, enum tw_omission_kind kind,
		    enum tw_omission_cause cause, uint64_t count);
// Pairs a perf time with CLOCK_REALTIME. The first and the last pair also bound the run.
void tw_writer_clock(struct tw_writer *writer, uint64_t time, uint64_t wall_ns);
// Of any size. One with a tid belongs to the open snapshot; one with tid 0, to the whole run.
void tw_writer_blob(struct tw_writer *writer, struct tw_stamp stamp, enum tw_blob_kind kind,
		    const void *bytes, size_t len);

// Where the traced kernel's text lay, and the copy of it in the build-id cache.
struct tw_kept_kernel {
	uint64_t start, end;
	struct tw_build_id build_id, copy_id;
};

void tw_writer_kernel(struct tw_writer *writer, const struct tw_kept_kernel *kernel);
// A TEXT_POKE or KSYMBOL record, with its body as the kernel gave it.
void tw_writer_kernel_change(struct tw_writer *writer, uint64_t time, uint32_t type,
			     const void *body, size_t len);

// Copies an image into the build-id cache, so that the recording survives a rebuild. `path` is
// where it can be read now. Gives the id for tw_writer_mmap: a content id if the file has no
// build-id. An unwritable cache gives a warning, not a failure.
bool tw_writer_keep_file(struct tw_writer *writer, const char *name, const char *path,
			 struct tw_build_id *id, struct tw_error *err);
bool tw_writer_keep_bytes(struct tw_writer *writer, const char *name, const void *bytes, size_t len,
			  struct tw_build_id *id, struct tw_error *err);

// Saves a summary in place of the earlier ones.
bool tw_writer_summary(struct tw_writer *writer, uint64_t time, const struct tw_buffer *summary,
		       struct tw_error *err);

// An upper bound on what ending a snapshot adds, with a few omissions.
#define TW_SNAPSHOT_BYTES 512
// Ends the open snapshot, and returns when it is on disk.
bool tw_writer_end_snapshot(struct tw_writer *writer, const struct tw_snapshot *snapshot,
			    struct tw_error *err);
