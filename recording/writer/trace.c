#include "recording/writer/trace.h"

#include "recording/format/packets.h"
#include "recording/writer/state.h"

#define MIN_RECORD_BYTES (16 << 10)
#define MAX_RECORD_BYTES (16 << 20)

static void describe_next_auxtrace(struct tw_writer *writer, const struct tw_trace_queue *queue,
				   size_t padding)
{
	if (queue->lost_before) {
		// This AUX record makes perf report the loss too.
		const uint64_t aux[] = { queue->offset, 0, PERF_AUX_FLAG_TRUNCATED };
		size_t start = tw_encode_begin(&writer->records, PERF_RECORD_AUX, 0);
		tw_buffer_add(&writer->records, aux, sizeof(aux));
		tw_encode_end_sample_id(&writer->records, start, queue->stamp, TW_ID_TRACE);
	}
	const uint64_t words[] = { padding, queue->lost_before };
	if (padding || queue->lost_before)
		tw_writer_add_words(writer, queue->stamp, TW_PRIVATE_PIECE, words, 2);
}

// Writes the first `len` pending bytes as one record.
static void write_pending(struct tw_writer *writer, struct tw_trace_queue *queue, size_t len)
{
	if (!len)
		return;
	static const uint8_t zeros[8];
	size_t padding = -len % 8;
	describe_next_auxtrace(writer, queue, padding);
	struct tw_perf_auxtrace body = {
		.size = len + padding,
		.offset = queue->offset,
		.tsc = TW_MAX(queue->tsc, 1), // given 0, perf ignores the trace's times
		.queue = queue - writer->queues.items,
		.tid = queue->stamp.tid,
		.cpu = -1,
	};
	size_t start = tw_encode_begin(&writer->records, TW_PERF_AUXTRACE, 0);
	tw_buffer_add(&writer->records, &body, sizeof(body));
	tw_encode_end(&writer->records, start);
	tw_writer_add(writer, queue->pending.data, len);
	tw_writer_add(writer, zeros, padding);
	// The rest moves to a small buffer, so that each of many threads holds little.
	struct tw_buffer rest = { 0 };
	tw_buffer_add(&rest, queue->pending.data + len, queue->pending.len - len);
	if (rest.failed)
		tw_writer_fail_memory(writer);
	tw_buffer_free(&queue->pending);
	queue->pending = rest;
	queue->offset += len;
	queue->lost_before = false;
	writer->pending_bytes -= len;
}

void tw_writer_write_pending_trace(struct tw_writer *writer)
{
	tw_vec_each(index, &writer->waiting) {
		struct tw_trace_queue *queue = &writer->queues.items[*index];
		write_pending(writer, queue, queue->pending.len);
		queue->listed = false;
	}
	writer->waiting.len = 0;
}

// perf cannot decode a packet that straddles two records, so a stream is cut only before a PSB.
static void write_up_to_psb(struct tw_writer *writer, struct tw_trace_queue *queue, size_t added)
{
	const struct tw_buffer *pending = &queue->pending;
	if (pending->len < MIN_RECORD_BYTES)
		return;
	size_t recent = TW_MIN(pending->len, added + MIN_RECORD_BYTES);
	const uint8_t *psb = tw_last_psb(pending->data + pending->len - recent, recent);
	if (psb && psb > pending->data)
		write_pending(writer, queue, psb - pending->data);
	else if (pending->len > MAX_RECORD_BYTES)
		write_pending(writer, queue, pending->len);
}

static void add_pending(struct tw_writer *writer, struct tw_trace_queue *queue, const void *bytes,
			size_t len)
{
	bool listed = queue->listed || tw_vec_push(&writer->waiting, queue - writer->queues.items);
	queue->listed = listed;
	tw_buffer_add(&queue->pending, bytes, len);
	writer->pending_bytes += len;
	if (!listed || queue->pending.failed)
		tw_writer_fail_memory(writer);
	else if (!writer->setup.buffer_bytes ||
		 queue->pending.len > TW_MAX(writer->setup.buffer_bytes, MAX_RECORD_BYTES))
		write_up_to_psb(writer, queue, len);
}

static struct tw_trace_queue *queue_of(struct tw_writer *writer, struct tw_stamp stamp)
{
	uint64_t *number = tw_map_insert(&writer->queue_of_tid, (uint32_t)stamp.tid);
	if (number && !*number && tw_vec_push(&writer->queues, (struct tw_trace_queue){ 0 })) {
		*number = writer->queues.len;
		// AUXTRACE has a tid but no pid, so ITRACE_START supplies it.
		size_t start = tw_encode_begin_thread(&writer->records, PERF_RECORD_ITRACE_START, 0,
						      stamp);
		tw_encode_end_sample_id(&writer->records, start, stamp, TW_ID_TRACE);
	}
	return number && *number ? &writer->queues.items[*number - 1] : NULL;
}

bool tw_writer_trace(struct tw_writer *writer, struct tw_stamp stamp, uint64_t tsc,
		     const void *bytes, size_t len, bool lost_before, struct tw_error *err)
{
	struct tw_trace_queue *queue = queue_of(writer, stamp);
	if (!queue)
		return tw_fail_memory(err);
	// Each ring buffer becomes one record, which is written when the next ring's bytes arrive.
	if (writer->setup.buffer_bytes && !queue->pending.len)
		tw_writer_write_pending_trace(writer);
	if (lost_before)
		write_pending(writer, queue, queue->pending.len);
	queue->stamp = stamp;
	queue->tsc = tsc;
	queue->lost_before |= lost_before;
	for (size_t at = 0; at < len && !writer->failure.code; at += MAX_RECORD_BYTES)
		add_pending(writer, queue, (const uint8_t *)bytes + at,
			    TW_MIN(len - at, MAX_RECORD_BYTES));
	return tw_writer_check(writer, err);
}
