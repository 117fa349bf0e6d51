/* state.h: the writer's state and its buffered output. Private to recording/writer. */
#pragma once

#include "base/file.h"
#include "base/map.h"
#include "base/vec.h"
#include "recording/writer/encode.h"

// One thread's trace.
struct tw_trace_queue {
	struct tw_stamp stamp;
	uint64_t offset, tsc;
	struct tw_buffer pending;
	bool lost_before;
	bool listed; // in `waiting`
};

typedef TW_VEC(uint64_t) tw_page_offsets;

struct tw_writer {
	char *path;
	FILE *notes;
	struct tw_setup setup;   // without its strings
	struct tw_output output; // open until the file is committed
	int fd;
	struct tw_perf_header header;
	uint64_t written;
	struct tw_buffer records; // not yet written
	struct tw_error failure;  // the first; nothing is written after it
	TW_VEC(struct tw_trace_queue) queues;
	struct tw_map queue_of_tid;
	TW_VEC(size_t) waiting; // the queues that may have pending bytes
	uint64_t pending_bytes;
	struct tw_buffer build_ids;
	struct tw_map listed_ids;
	bool cache_noted;
	uint64_t omitted[TW_OMITTED_KINDS][TW_CAUSES]; // not yet written
	uint64_t unnoted[TW_OMITTED_KINDS][TW_CAUSES]; // to be printed at the end
	uint64_t spare_at; // the offset of the record that is kept for a failed write
	enum tw_omission_cause failure_cause;
	struct tw_listener *listener;     // may be null
	uint64_t summaries;               // that have been saved
	tw_page_offsets summary_pages[2]; // in the file
};

// These record a failure, unless there has been one already.
void tw_writer_fail_memory(struct tw_writer *writer);
void tw_writer_fail_errno(struct tw_writer *writer);
// False, with the first failure in `err`, if there has been one.
bool tw_writer_check(const struct tw_writer *writer, struct tw_error *err);
// Writes straight to the file, bypassing the buffered records.
void tw_writer_write(struct tw_writer *writer, const void *bytes, size_t len);
void tw_writer_flush(struct tw_writer *writer);
void tw_writer_flush_if_due(struct tw_writer *writer);
// Appends bytes to the records. Many are written at once, without a copy.
void tw_writer_add(struct tw_writer *writer, const void *bytes, size_t len);
// Buffers the omissions that have been counted since the last call.
void tw_writer_write_omissions(struct tw_writer *writer);
// Buffers a private record whose body is 64-bit words.
void tw_writer_add_words(struct tw_writer *writer, struct tw_stamp stamp, enum tw_private_kind kind,
			 const uint64_t *words, size_t count);
