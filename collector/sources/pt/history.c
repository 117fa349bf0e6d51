#include "collector/sources/pt/history.h"

#include "base/tsc.h"

#include <limits.h>
#include <string.h>

// Bounds the switch records worth keeping: a switch out and in makes two records, and more than
// twice this much trace.
#define TRACE_BYTES_PER_SWITCH 8

static void add_switch(struct tw_pt_history *history, const struct tw_event_record *record)
{
	size_t most = history->ring.aux_bytes / TRACE_BYTES_PER_SWITCH;
	if (!history->support->config.streaming && history->switches.len >= 2 * most) {
		memmove(history->switches.items,
			history->switches.items + history->switches.len - most,
			most * sizeof(struct tw_pt_switch));
		history->switches.len = most;
	}
	struct tw_pt_switch entry = { record->time, record->out, record->preempted };
	history->losses->memory |= !tw_vec_push(&history->switches, entry);
}

// A PERF_RECORD_MMAP2. Its time is the last word, after the name.
struct mmap2_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, size, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char name[PATH_MAX + sizeof(uint64_t)];
};

static void take_mapping(struct tw_pt_history *history)
{
	union {
		struct mmap2_record record;
		uint64_t words[sizeof(struct mmap2_record) / sizeof(uint64_t)];
	} copy;
	size_t size = tw_event_copy_next(&history->ring, copy.words, sizeof(copy));
	struct mmap2_record *record = &copy.record;
	if (size > sizeof(copy) || !history->support->kernel_clock)
		return;
	bool deleted = tw_strip_deleted_mark(record->name);
	struct tw_mmap_report report = {
		.time = copy.words[size / sizeof(uint64_t) - 1],
		.pid = history->task->process->pid,
		.tid = history->task->tid,
		.area = { .start = record->start,
			  .end = record->start + record->size,
			  .offset = record->offset,
			  .device = (uint64_t)record->major << 32 | record->minor,
			  .inode = record->inode,
			  .name = strdup(record->name),
			  .executable = true,
			  .deleted = deleted },
	};
	if (report.area.name && tw_vec_push(history->mapped, report))
		return;
	free((char *)report.area.name);
	history->losses->memory = true;
}

void tw_pt_history_drain(struct tw_pt_history *history)
{
	for (uint32_t type; history->ring.page && (type = tw_event_next_type(&history->ring));) {
		if (type == PERF_RECORD_MMAP2) {
			take_mapping(history);
			continue;
		}
		struct tw_event_record record;
		tw_event_next(&history->ring, &record);
		// Without the kernel's clock conversion, a switch cannot be placed in the trace.
		if (record.type == PERF_RECORD_SWITCH && history->support->kernel_clock)
			add_switch(history, &record);
		history->losses->switches |= record.type == PERF_RECORD_LOST;
		history->losses->partial |= record.aux_flags & PERF_AUX_FLAG_PARTIAL;
		if (record.aux_flags & PERF_AUX_FLAG_TRUNCATED)
			history->truncated_at = TW_MIN(history->truncated_at, record.aux_end);
	}
}

// How far a streaming ring can be read. The AUX record that reports truncation may itself be lost
// or, if the ring was exactly full, never be written. So a ring with no free chunk counts as
// truncated.
static uint64_t streamed_head(struct tw_pt_history *history)
{
	const struct tw_event *ring = &history->ring;
	uint64_t head = tw_pt_ring_head(ring);
	tw_pt_history_drain(history);
	if (head - ring->page->aux_tail >=
	    ring->aux_bytes - TW_MAX(ring->aux_bytes / 8, TW_PAGE_BYTES))
		history->truncated_at = TW_MIN(history->truncated_at, head);
	return history->truncated_at == UINT64_MAX ? head : history->truncated_at;
}

static void drop_copies(struct tw_pt_history *history)
{
	tw_vec_each(copy, &history->copies)
		tw_buffer_free(&copy->bytes);
	tw_vec_free(&history->copies);
}

static struct tw_pt_bytes stop_and_read(struct tw_pt_history *history)
{
	tw_pt_ring_stop(&history->ring);
	if (history->support->config.streaming)
		return tw_pt_ring_unread(&history->ring, streamed_head(history));
	tw_pt_history_drain(history);
	struct tw_pt_bytes bytes = tw_pt_ring_history(&history->ring);
	if (bytes.wrapped) {
		drop_copies(history);
		// The snapshot may also hold what the thread did before an exec.
		history->lost_before = true;
		history->first_tsc = bytes.first_tsc;
		history->wrapped_bytes = history->ring.aux_bytes;
	}
	return bytes;
}

static void close_ring(struct tw_pt_history *history)
{
	if (history->truncated_at != UINT64_MAX) {
		history->losses->overruns++;
		history->lost_before = true;
	}
	tw_event_close(&history->ring);
}

void tw_pt_history_close_ring(struct tw_pt_history *history)
{
	if (!history->ring.page)
		return;
	struct tw_pt_bytes bytes = stop_and_read(history);
	struct tw_pt_ring_copy copy = { .tsc = tw_rdtsc(), .lost_before = history->lost_before };
	for (size_t i = 0; i < TW_COUNT(bytes.parts); i++)
		tw_buffer_add(&copy.bytes, bytes.parts[i].data, bytes.parts[i].len);
	bool kept = !copy.bytes.failed && copy.bytes.len && tw_vec_push(&history->copies, copy);
	history->losses->memory |= !kept && (copy.bytes.failed || copy.bytes.len);
	history->lost_before &= !kept;
	if (!kept)
		tw_buffer_free(&copy.bytes);
	close_ring(history);
}

void tw_pt_history_free(struct tw_pt_history *history)
{
	tw_event_close(&history->ring);
	drop_copies(history);
	tw_vec_free(&history->switches);
	history->first_tsc = 0;
	history->lost_before = false;
}

// Gives the number of bytes that came from the ring.
static size_t copy_out(struct tw_pt_history *history, const struct tw_pt_bytes *bytes,
		       struct tw_capture *capture)
{
	struct tw_task *task = history->task;
	uint64_t since = 0;
	if (history->first_tsc) {
		task->kept_since = since =
			tw_perf_time(&history->support->conv, history->first_tsc);
		task->ring_bytes = history->wrapped_bytes;
	}
	tw_vec_each(entry, &history->switches)
		if (entry->time >= since)
			tw_capture_switch(capture, task, entry->time, entry->out, entry->preempted);
	tw_vec_each(copy, &history->copies)
		tw_capture_trace(capture, task, copy->tsc, copy->bytes.data, copy->bytes.len,
				 copy->lost_before);
	for (size_t i = 0; i < TW_COUNT(bytes->parts); i++) {
		if (!bytes->parts[i].len)
			continue;
		tw_capture_trace(capture, task, tw_rdtsc(), bytes->parts[i].data,
				 bytes->parts[i].len, history->lost_before);
		history->lost_before = false;
	}
	drop_copies(history);
	history->switches.len = 0;
	history->first_tsc = 0;
	return bytes->parts[0].len + bytes->parts[1].len;
}

void tw_pt_history_stream(struct tw_pt_history *history, struct tw_capture *capture)
{
	if (!history->ring.page) {
		copy_out(history, &(struct tw_pt_bytes){ 0 }, capture);
		return;
	}
	uint64_t head = streamed_head(history);
	struct tw_pt_bytes bytes = tw_pt_ring_unread(&history->ring, head);
	copy_out(history, &bytes, capture);
	if (history->truncated_at == UINT64_MAX)
		tw_pt_ring_consume(&history->ring, head);
	else
		close_ring(history);
}

void tw_pt_history_save(struct tw_pt_history *history, struct tw_capture *capture)
{
	struct tw_pt_bytes bytes = { 0 };
	if (history->ring.page)
		bytes = stop_and_read(history);
	size_t len = copy_out(history, &bytes, capture);
	if (history->ring.page && (len || bytes.wrapped || history->support->config.streaming))
		close_ring(history);
	// A loss at the very end needs some bytes after it to show as a gap.
	static const uint8_t padding[8];
	if (history->lost_before)
		tw_capture_trace(capture, history->task, tw_rdtsc(), padding, sizeof(padding),
				 true);
	history->lost_before = false;
}
