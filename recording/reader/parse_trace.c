/* parse_trace.c: collects the trace from AUXTRACE records and samples, and assigns it to
 * snapshots. */
#include "recording/reader/steps.h"

static bool add_chunk(struct tw_parser *parser, struct tw_aux_chunk chunk, struct tw_error *err)
{
	// A per-CPU record has a tid too, but its trace is of whatever ran on that CPU.
	chunk.tid = chunk.cpu >= 0 ? -1 : TW_MAX(chunk.tid, 0);
	chunk.cpu = TW_MAX(chunk.cpu, -1);
	chunk.snapshot = parser->recording->snapshots.len;
	return (chunk.cpu >= 0 || tw_parser_thread(parser, -1, chunk.tid, err)) &&
	       (tw_vec_push(&parser->chunks, chunk) || tw_fail_memory(err));
}

static bool has_open_snapshot(const struct tw_parser *parser)
{
	return parser->chunks.len &&
	       tw_vec_last(&parser->chunks)->snapshot == parser->recording->snapshots.len;
}

// perf does not mark where a snapshot ends. Each is one pass over its AUX buffers, in index order.
static bool follow_perf_snapshots(struct tw_parser *parser, const struct tw_perf_auxtrace *head,
				  struct tw_error *err)
{
	struct tw_setup *setup = &parser->recording->setup;
	bool another = head->queue < parser->next_queue && has_open_snapshot(parser);
	parser->next_queue = head->queue + 1ull;
	setup->buffer_bytes = TW_MAX(setup->buffer_bytes, head->size);
	return !another || tw_parser_end_snapshot(parser, &(struct tw_snapshot){ 0 }, err);
}

bool tw_parse_auxtrace(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err)
{
	struct tw_perf_auxtrace head;
	if (!tw_cursor_read(&record->body, &head, sizeof(head)))
		return true;
	struct tw_aux_chunk chunk = {
		.piece = { record->payload.data,
			   TW_MIN(record->payload.len, head.size - parser->padding), head.tsc,
			   parser->lost_before },
		.offset = head.offset,
		.tid = head.tid,
		.cpu = head.cpu,
	};
	parser->padding = parser->lost_before = 0;
	if (!chunk.piece.len || !parser->has_pt)
		return true;
	if (!parser->recording->format_version && parser->info[TW_INFO_SNAPSHOT_MODE] &&
	    !follow_perf_snapshots(parser, &head, err))
		return false;
	return add_chunk(parser, chunk, err);
}

// With `perf record --aux-sample`, each sample holds the trace that led up to it.
bool tw_parse_aux_sample(struct tw_parser *parser, struct tw_error *err)
{
	const struct tw_perf_sample *sample = &parser->sample;
	struct tw_cursor trace = sample->trace;
	if (!trace.len || sample->tid < 0 || !parser->has_pt)
		return true;
	if (sample->transient && !(trace.data = tw_parser_copy(parser, trace.data, trace.len)))
		return tw_fail_memory(err);
	struct tw_setup *setup = &parser->recording->setup;
	setup->buffer_bytes = TW_MAX(setup->buffer_bytes, trace.len);
	tw_parser_add_time(parser, sample->time);
	struct tw_aux_chunk chunk = {
		.piece = { .data = trace.data, .len = trace.len },
		.tid = sample->tid,
		.cpu = -1,
		.sampled = true,
	};
	struct tw_snapshot snapshot = { .pid = sample->pid,
					.tid = sample->tid,
					.time = sample->time };
	return add_chunk(parser, chunk, err) && tw_parser_end_snapshot(parser, &snapshot, err);
}

bool tw_parse_aux(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err)
{
	bool per_cpu = parser->info[TW_INFO_PER_CPU];
	struct tw_aux_loss loss = { per_cpu ? -1 : parser->sample.tid,
				    per_cpu ? parser->sample.cpu : -1, 0 };
	loss.offset = tw_cursor_le(&record->body, 8);
	loss.offset += tw_cursor_le(&record->body, 8);
	uint64_t flags = tw_cursor_le(&record->body, 8);
	// tickwise marks losses in private records, and in overwrite mode offsets mean nothing.
	if (parser->recording->format_version || flags & PERF_AUX_FLAG_OVERWRITE ||
	    !(flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
		return true;
	return tw_vec_push(&parser->losses, loss) || tw_fail_memory(err);
}

bool tw_finalize_snapshots(struct tw_parser *parser, struct tw_error *err)
{
	const struct tw_recording *recording = parser->recording;
	bool open = has_open_snapshot(parser);
	struct tw_snapshot last = { 0 };
	tw_vec_each(blob, &recording->blobs)
		if (blob->tid && blob->snapshot == recording->snapshots.len) {
			open = true;
			last.time = TW_MAX(last.time, blob->time);
		}
	if (recording->format_version && !recording->setup.buffer_bytes &&
	    !recording->setup.trigger)
		last.reason = TW_REASON_FULL;
	return !open || tw_parser_end_snapshot(parser, &last, err);
}
