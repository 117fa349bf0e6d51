/* read_trace.c: gathers the records of trace, and tells which snapshot each is in. */
#include "recording/reader.h"

#include "base/limits.h"

bool tw_reader_add_snapshot(struct tw_reader *reader, const struct tw_snapshot *snapshot,
			    struct tw_error *err)
{
	struct tw_recording *recording = reader->recording;
	return tw_reader_has_room(reader, recording->snapshots.len, TW_MAX_SNAPSHOTS, "snapshots",
				  err) &&
	       (!snapshot->tid || tw_reader_thread(reader, snapshot->pid, snapshot->tid, err)) &&
	       (tw_vec_push(&recording->snapshots, *snapshot) || tw_fail_memory(err));
}

static bool add_chunk(struct tw_reader *reader, struct tw_chunk chunk, struct tw_error *err)
{
	// perf names a thread in the records of a CPU too, but the trace is of whatever ran there.
	chunk.tid = chunk.cpu >= 0 ? -1 : TW_MAX(chunk.tid, 0);
	chunk.cpu = TW_MAX(chunk.cpu, -1);
	chunk.snapshot = reader->recording->snapshots.len;
	return (chunk.cpu >= 0 || tw_reader_thread(reader, -1, chunk.tid, err)) &&
	       (tw_vec_push(&reader->chunks, chunk) || tw_fail_memory(err));
}

static bool has_open_snapshot(const struct tw_reader *reader)
{
	return reader->chunks.len &&
	       tw_vec_last(&reader->chunks)->snapshot == reader->recording->snapshots.len;
}

// perf marks no snapshots: each is one pass over its buffers, in their order.
static bool follow_perf_snapshots(struct tw_reader *reader, const struct tw_perf_auxtrace *head,
				  struct tw_error *err)
{
	struct tw_setup *setup = &reader->recording->setup;
	bool another = head->queue < reader->next_queue && has_open_snapshot(reader);
	reader->next_queue = head->queue + 1ull;
	setup->buffer_bytes = TW_MAX(setup->buffer_bytes, head->size);
	return !another || tw_reader_add_snapshot(reader, &(struct tw_snapshot){ 0 }, err);
}

bool tw_read_trace(struct tw_reader *reader, struct tw_record *record, struct tw_error *err)
{
	struct tw_perf_auxtrace head;
	const uint8_t *bytes = tw_cursor_take(&record->body, sizeof(head));
	if (!bytes)
		return true;
	memcpy(&head, bytes, sizeof(head));
	struct tw_chunk chunk = {
		.piece = { record->payload.data,
			   TW_MIN(record->payload.len, head.size - reader->padding), head.tsc,
			   reader->lost_before },
		.offset = head.offset,
		.tid = head.tid,
		.cpu = head.cpu,
	};
	reader->padding = reader->lost_before = 0;
	if (!chunk.piece.len || !reader->has_pt)
		return true;
	if (!reader->recording->format_version && reader->info[TW_INFO_SNAPSHOT_MODE] &&
	    !follow_perf_snapshots(reader, &head, err))
		return false;
	return add_chunk(reader, chunk, err);
}

// With `perf record --aux-sample`, each sample holds the trace that led up to it.
bool tw_read_sampled_trace(struct tw_reader *reader, const struct tw_record *record,
			   const struct tw_sample *sample, struct tw_error *err)
{
	struct tw_cursor trace = sample->trace;
	if (!trace.len || sample->tid < 0 || !reader->has_pt)
		return true;
	if (record->transient && !(trace.data = tw_reader_copy(reader, trace.data, trace.len)))
		return tw_fail_memory(err);
	struct tw_setup *setup = &reader->recording->setup;
	setup->buffer_bytes = TW_MAX(setup->buffer_bytes, trace.len);
	tw_reader_saw_time(reader, sample->time);
	struct tw_chunk chunk = { .piece = { trace.data, trace.len },
				  .tid = sample->tid,
				  .cpu = -1 };
	struct tw_snapshot snapshot = { .pid = sample->pid,
					.tid = sample->tid,
					.time = sample->time };
	return add_chunk(reader, chunk, err) && tw_reader_add_snapshot(reader, &snapshot, err);
}

bool tw_read_loss(struct tw_reader *reader, struct tw_record *record,
		  const struct tw_sample *sample, struct tw_error *err)
{
	bool per_cpu = reader->info[TW_INFO_PER_CPU];
	struct tw_loss loss = { per_cpu ? -1 : sample->tid, per_cpu ? sample->cpu : -1, 0 };
	loss.offset = tw_cursor_le(&record->body, 8);
	loss.offset += tw_cursor_le(&record->body, 8);
	uint64_t flags = tw_cursor_le(&record->body, 8);
	// Our own files mark their losses exactly, and a ring's offsets say nothing.
	if (reader->recording->format_version || flags & PERF_AUX_FLAG_OVERWRITE ||
	    !(flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
		return true;
	return tw_vec_push(&reader->losses, loss) || tw_fail_memory(err);
}

bool tw_reader_end_last_snapshot(struct tw_reader *reader, struct tw_error *err)
{
	const struct tw_recording *recording = reader->recording;
	bool open = has_open_snapshot(reader);
	struct tw_snapshot last = { 0 };
	tw_vec_each(blob, &recording->blobs)
		if (blob->tid && blob->snapshot == recording->snapshots.len) {
			open = true;
			last.time = TW_MAX(last.time, blob->time);
		}
	if (recording->format_version && !recording->setup.buffer_bytes &&
	    !recording->setup.trigger)
		last.reason = TW_REASON_FULL;
	return !open || tw_reader_add_snapshot(reader, &last, err);
}
