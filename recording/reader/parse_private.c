/* parse_private.c: parses the records that only tickwise writes. */
#include "recording/reader/steps.h"

#include "recording/format/private_records.h"

static bool intern_optional(struct tw_parser *parser, const char **text)
{
	return !*text || (*text = tw_parser_intern(parser, *text));
}

static bool read_setup(struct tw_parser *parser, uint16_t version, struct tw_cursor *body,
		       struct tw_error *err)
{
	struct tw_setup setup = tw_setup_decode(body);
	body->overrun |= setup.source > TW_SOURCE_PROBE || setup.conv.shift >= 64 || !version;
	if (body->overrun || parser->recording->format_version)
		return true;
	if (!intern_optional(parser, &setup.command) || !intern_optional(parser, &setup.trigger))
		return tw_fail_memory(err);
	parser->recording->setup = setup;
	parser->recording->format_version = version;
	return true;
}

static bool read_snapshot(struct tw_parser *parser, struct tw_cursor *body,
			  const struct tw_perf_sample *sample, struct tw_error *err)
{
	struct tw_snapshot snapshot = tw_snapshot_decode(body);
	snapshot.pid = sample->pid;
	snapshot.tid = sample->tid;
	snapshot.time = sample->time;
	if (!body->overrun && !intern_optional(parser, &snapshot.captured))
		return tw_fail_memory(err);
	return body->overrun || tw_parser_end_snapshot(parser, &snapshot, err);
}

static bool read_clock(struct tw_parser *parser, struct tw_cursor *body, uint64_t time,
		       struct tw_error *err)
{
	struct tw_clock_pair pair = { time, tw_cursor_le(body, 8) };
	return body->overrun || tw_vec_push(&parser->recording->clock, pair) || tw_fail_memory(err);
}

static bool read_hold(struct tw_parser *parser, struct tw_cursor *body, uint64_t start,
		      struct tw_error *err)
{
	struct tw_hold hold = { .tid = tw_cursor_le(body, 8), .start = start };
	hold.end = tw_cursor_le(body, 8);
	if (body->overrun || !hold.start || hold.end < hold.start)
		return true;
	tw_parser_add_time(parser, hold.end);
	struct tw_thread *thread = tw_parser_thread(parser, -1, hold.tid, err);
	return thread && (tw_vec_push(&thread->holds, hold) || tw_fail_memory(err));
}

static bool read_omission(struct tw_recording *recording, struct tw_cursor *body,
			  struct tw_error *err)
{
	struct tw_omission omission = tw_omission_decode(body);
	if (body->overrun || !omission.count)
		return true;
	if (omission.kind == TW_OMITTED_HISTORY)
		omission.snapshot = recording->snapshots.len;
	// There are few kinds and causes, so a match is among the last few, if anywhere.
	size_t len = recording->omissions.len;
	for (size_t i = len; i-- > 0 && len - i <= (size_t)TW_OMITTED_KINDS * TW_CAUSES;) {
		struct tw_omission *known = &recording->omissions.items[i];
		if (known->kind == omission.kind && known->cause == omission.cause &&
		    known->snapshot == omission.snapshot) {
			known->count += omission.count;
			return true;
		}
	}
	return tw_vec_push(&recording->omissions, omission) || tw_fail_memory(err);
}

static bool read_blob(struct tw_parser *parser, struct tw_cursor *body,
		      const struct tw_perf_sample *sample, struct tw_error *err)
{
	struct tw_blob blob = {
		.kind = tw_cursor_le(body, 4),
		.snapshot = sample->tid ? parser->recording->snapshots.len : 0,
		.pid = sample->pid,
		.tid = sample->tid,
		.time = sample->time,
	};
	bool more = tw_cursor_le(body, 4);
	if (body->overrun)
		return true;
	blob.len = tw_cursor_left(body);
	blob.data = tw_cursor_take(body, blob.len);
	if (more || sample->transient || parser->blob.len) {
		tw_buffer_add(&parser->blob, blob.data, blob.len);
		if (parser->blob.failed)
			return tw_fail_memory(err);
		if (more)
			return true;
		blob.len = parser->blob.len;
		blob.data = tw_parser_copy(parser, parser->blob.data, blob.len);
		parser->blob.len = 0;
	}
	if (blob.tid && !tw_parser_thread(parser, blob.pid, blob.tid, err))
		return false;
	return (blob.data && tw_vec_push(&parser->recording->blobs, blob)) || tw_fail_memory(err);
}

static bool read_kind(struct tw_parser *parser, uint16_t kind, struct tw_cursor *body,
		      const struct tw_perf_sample *sample, struct tw_error *err)
{
	tw_parser_add_time(parser, sample->time);
	switch (kind) {
	case TW_PRIVATE_SNAPSHOT:
		return read_snapshot(parser, body, sample, err);
	case TW_PRIVATE_CLOCK:
		return read_clock(parser, body, sample->time, err);
	case TW_PRIVATE_HOLD:
		return read_hold(parser, body, sample->time, err);
	case TW_PRIVATE_UNTRACED: {
		struct tw_thread *thread = tw_parser_thread(parser, sample->pid, sample->tid, err);
		if (thread)
			thread->untraced = true;
		return thread;
	}
	case TW_PRIVATE_BLOB:
		return read_blob(parser, body, sample, err);
	case TW_PRIVATE_OMISSION:
		return read_omission(parser->recording, body, err);
	case TW_PRIVATE_SAMPLING:
		// Samples that have been read refer to the first such record.
		if (!parser->recording->setup.sampling.count)
			parser->recording->setup.sampling = tw_sampling_decode(body);
		return true;
	case TW_PRIVATE_PIECE:
		parser->padding = tw_cursor_le(body, 8) % 8;
		parser->lost_before = tw_cursor_le(body, 8);
		return true;
	default:
		return true;
	}
}

bool tw_parse_private(struct tw_parser *parser, struct tw_raw_record *record, struct tw_error *err)
{
	struct tw_cursor raw = parser->sample.raw;
	if (tw_cursor_le(&raw, 4) != TW_PRIVATE_MAGIC)
		return true;
	uint16_t version = tw_cursor_le(&raw, 2);
	uint16_t kind = tw_cursor_le(&raw, 2);
	struct tw_cursor body = tw_cursor_slice(&raw, tw_cursor_le(&raw, 4));
	if (version > TW_FORMAT_VERSION)
		return tw_fail(
			err, TW_BAD_INPUT, "upgrade tickwise",
			"%s is in format version %u, and this tickwise reads up to version %u",
			parser->recording->path, version, TW_FORMAT_VERSION);
	bool done = true;
	if (!raw.overrun && kind == TW_PRIVATE_SETUP)
		done = read_setup(parser, version, &body, err);
	else if (!raw.overrun && parser->recording->format_version)
		done = read_kind(parser, kind, &body, &parser->sample, err);
	record->body.overrun |= raw.overrun || body.overrun;
	return done;
}
