/* branch_log.h: the guardian's end of the log that one thread writes in translated code.
 *
 * A log is a few segments, each an array of records and then a control block. The thread writes to
 * one while the step queue still needs the others. */
#pragma once

#include "collector/ptrace/translation/step_queue.h"

#define TW_MAX_LOG_SEGMENTS 64

struct tw_log_segment {
	// It is in use until the queue has been flushed more often than this.
	uint64_t flushes;
	bool queued;
	size_t first_item, end_item; // its part of the queue, among those of other threads
	uint64_t least_bytes;        // of the packets for what is queued
};

struct tw_branch_log {
	struct tw_step_queue *queue;
	const struct tw_translation_cache *cache;
	uint8_t *memory;
	uint64_t address; // of `memory`, in the program
	size_t size, segment_count, current;
	struct tw_log_segment segments[TW_MAX_LOG_SEGMENTS];

	int32_t tid;
	bool keeps_all;    // no segment is dropped, even if the ring buffer would overwrite it
	int64_t collected; // the cursor up to which the records are in the queue
	uint64_t ip;       // where the thread was then
	uint64_t gs_base;  // the program's own, while the thread is in the cache
};

size_t tw_log_segment_bytes(const struct tw_stepping_settings *settings);
// Enough of them for a ring buffer's worth of most code.
size_t tw_log_segments_wanted(const struct tw_stepping_settings *settings);

// Makes sure that there is room for a record, and gives the GS base for the thread.
uint64_t tw_log_open(struct tw_branch_log *log, uint64_t ip);
struct tw_thread_control *tw_log_control(const struct tw_branch_log *log);
// Where the next record goes.
tw_log_record *tw_log_cursor(const struct tw_branch_log *log);
// Queues the new records. The thread may be running.
void tw_log_collect(struct tw_branch_log *log);
// Whether the last record is that of a return.
bool tw_log_ends_in_return(const struct tw_branch_log *log);
