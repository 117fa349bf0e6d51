/* state.h: what the files behind writer.h share. */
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
};

struct tw_writer {
	char *path;
	FILE *notes;
	struct tw_setup setup;   // without its strings
	struct tw_output output; // until the file has its name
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
};

// writer.c
void tw_writer_fail_memory(struct tw_writer *writer);
// True unless there has been a failure.
bool tw_writer_report(const struct tw_writer *writer, struct tw_error *err);
// Goes to the file at once, ahead of the records that have not been flushed.
void tw_writer_write(struct tw_writer *writer, const void *bytes, size_t len);
void tw_writer_flush(struct tw_writer *writer);
void tw_writer_flush_if_due(struct tw_writer *writer);

// writer_sideband.c
void tw_writer_add_words(struct tw_writer *writer, struct tw_stamp stamp,
			 enum tw_addition_kind kind, const uint64_t *words, size_t count);

// writer_trace.c
void tw_writer_write_pending_trace(struct tw_writer *writer);
