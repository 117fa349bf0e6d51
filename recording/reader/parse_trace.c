/* parse_trace.c: gathers the records of trace, and tells which snapshot each is in. */
#include "recording/reader/parse.h"

#include "base/limits.h"

bool tw_intake_add_snapshot(struct tw_intake *intake, const struct tw_snapshot *snapshot,
			    struct tw_error *err)
{
	struct tw_recording *recording = intake->recording;
	return tw_intake_has_room(intake, recording->snapshots.len, TW_MAX_SNAPSHOTS, "snapshots",
				  err) &&
	       (!snapshot->tid || tw_intake_thread(intake, snapshot->pid, snapshot->tid, err)) &&
	       (tw_vec_push(&recording->snapshots, *snapshot) || tw_fail_memory(err));
}

static bool add_chunk(struct tw_intake *intake, struct tw_chunk chunk, struct tw_error *err)
{
	// perf names a thread in the records of a CPU too, but the trace is of whatever ran there.
	chunk.tid = chunk.cpu >= 0 ? -1 : TW_MAX(chunk.tid, 0);
	chunk.cpu = TW_MAX(chunk.cpu, -1);
	chunk.snapshot = intake->recording->snapshots.len;
	return (chunk.cpu >= 0 || tw_intake_thread(intake, -1, chunk.tid, err)) &&
	       (tw_vec_push(&intake->chunks, chunk) || tw_fail_memory(err));
}

static bool has_open_snapshot(const struct tw_intake *intake)
{
	return intake->chunks.len &&
	       tw_vec_last(&intake->chunks)->snapshot == intake->recording->snapshots.len;
}

// perf marks no snapshots: each is one pass over its buffers, in their order.
static bool follow_perf_snapshots(struct tw_intake *intake, const struct tw_perf_auxtrace *head,
				  struct tw_error *err)
{
	struct tw_setup *setup = &intake->recording->setup;
	bool another = head->queue < intake->next_queue && has_open_snapshot(intake);
	intake->next_queue = head->queue + 1ull;
	setup->buffer_bytes = TW_MAX(setup->buffer_bytes, head->size);
	return !another || tw_intake_add_snapshot(intake, &(struct tw_snapshot){ 0 }, err);
}

bool tw_intake_trace(struct tw_intake *intake, struct tw_record *record, struct tw_error *err)
{
	struct tw_perf_auxtrace head;
	const uint8_t *bytes = tw_cursor_take(&record->body, sizeof(head));
	if (!bytes)
		return true;
	memcpy(&head, bytes, sizeof(head));
	struct tw_chunk chunk = {
		.piece = { record->payload.data,
			   TW_MIN(record->payload.len, head.size - intake->padding), head.tsc,
			   intake->lost_before },
		.offset = head.offset,
		.tid = head.tid,
		.cpu = head.cpu,
	};
	intake->padding = intake->lost_before = 0;
	if (!chunk.piece.len || !intake->has_pt)
		return true;
	if (!intake->recording->format_version && intake->info[TW_INFO_SNAPSHOT_MODE] &&
	    !follow_perf_snapshots(intake, &head, err))
		return false;
	return add_chunk(intake, chunk, err);
}

// With `perf record --aux-sample`, each sample holds the trace that led up to it.
bool tw_intake_sampled_trace(struct tw_intake *intake, const struct tw_record *record,
			     const struct tw_sample *sample, struct tw_error *err)
{
	struct tw_cursor trace = sample->trace;
	if (!trace.len || sample->tid < 0 || !intake->has_pt)
		return true;
	if (record->transient && !(trace.data = tw_intake_copy(intake, trace.data, trace.len)))
		return tw_fail_memory(err);
	struct tw_setup *setup = &intake->recording->setup;
	setup->buffer_bytes = TW_MAX(setup->buffer_bytes, trace.len);
	tw_intake_saw_time(intake, sample->time);
	struct tw_chunk chunk = {
		.piece = { .data = trace.data, .len = trace.len },
		.tid = sample->tid,
		.cpu = -1,
		.sampled = true,
	};
	struct tw_snapshot snapshot = { .pid = sample->pid,
					.tid = sample->tid,
					.time = sample->time };
	return add_chunk(intake, chunk, err) && tw_intake_add_snapshot(intake, &snapshot, err);
}

bool tw_intake_loss(struct tw_intake *intake, struct tw_record *record,
		    const struct tw_sample *sample, struct tw_error *err)
{
	bool per_cpu = intake->info[TW_INFO_PER_CPU];
	struct tw_loss loss = { per_cpu ? -1 : sample->tid, per_cpu ? sample->cpu : -1, 0 };
	loss.offset = tw_cursor_le(&record->body, 8);
	loss.offset += tw_cursor_le(&record->body, 8);
	uint64_t flags = tw_cursor_le(&record->body, 8);
	// Our own files mark their losses exactly, and a ring's offsets say nothing.
	if (intake->recording->format_version || flags & PERF_AUX_FLAG_OVERWRITE ||
	    !(flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
		return true;
	return tw_vec_push(&intake->losses, loss) || tw_fail_memory(err);
}

bool tw_intake_end_last_snapshot(struct tw_intake *intake, struct tw_error *err)
{
	const struct tw_recording *recording = intake->recording;
	bool open = has_open_snapshot(intake);
	struct tw_snapshot last = { 0 };
	tw_vec_each(blob, &recording->blobs)
		if (blob->tid && blob->snapshot == recording->snapshots.len) {
			open = true;
			last.time = TW_MAX(last.time, blob->time);
		}
	if (recording->format_version && !recording->setup.buffer_bytes &&
	    !recording->setup.trigger)
		last.reason = TW_REASON_FULL;
	return !open || tw_intake_add_snapshot(intake, &last, err);
}
