/* parse_private.c: takes in the records that only tickwise writes. */
#include "recording/reader/parse.h"

#include "recording/format/private_records.h"

static bool keep_text(struct tw_intake *intake, const char **text)
{
	return !*text || (*text = tw_intake_name(intake, *text));
}

static bool read_setup(struct tw_intake *intake, uint16_t version, struct tw_cursor *body,
		       struct tw_error *err)
{
	struct tw_setup setup = tw_setup_decode(body);
	body->overrun |= setup.source > TW_SOURCE_PROBE || setup.conv.shift >= 64 || !version;
	if (body->overrun || intake->recording->format_version)
		return true;
	if (!keep_text(intake, &setup.command) || !keep_text(intake, &setup.trigger))
		return tw_fail_memory(err);
	intake->recording->setup = setup;
	intake->recording->format_version = version;
	return true;
}

static bool read_snapshot(struct tw_intake *intake, struct tw_cursor *body,
			  const struct tw_sample *sample, struct tw_error *err)
{
	struct tw_snapshot snapshot = tw_snapshot_decode(body);
	snapshot.pid = sample->pid;
	snapshot.tid = sample->tid;
	snapshot.time = sample->time;
	return body->overrun || tw_intake_add_snapshot(intake, &snapshot, err);
}

static bool read_clock(struct tw_intake *intake, struct tw_cursor *body, uint64_t time,
		       struct tw_error *err)
{
	struct tw_clock_pair pair = { time, tw_cursor_le(body, 8) };
	return body->overrun || tw_vec_push(&intake->opened->clock, pair) || tw_fail_memory(err);
}

static bool read_hold(struct tw_intake *intake, struct tw_cursor *body, uint64_t start,
		      struct tw_error *err)
{
	struct tw_hold hold = { .tid = tw_cursor_le(body, 8), .start = start };
	hold.end = tw_cursor_le(body, 8);
	if (body->overrun || !hold.start || hold.end < hold.start)
		return true;
	tw_intake_saw_time(intake, hold.end);
	struct tw_thread *thread = tw_intake_thread(intake, -1, hold.tid, err);
	return thread && (tw_vec_push(&thread->holds, hold) || tw_fail_memory(err));
}

static bool read_untraced(struct tw_intake *intake, const struct tw_sample *sample,
			  struct tw_error *err)
{
	struct tw_thread *thread = tw_intake_thread(intake, sample->pid, sample->tid, err);
	if (thread)
		thread->untraced = true;
	return thread;
}

static bool read_blob(struct tw_intake *intake, struct tw_cursor *body, bool transient,
		      const struct tw_sample *sample, struct tw_error *err)
{
	struct tw_blob blob = {
		.kind = tw_cursor_le(body, 4),
		.snapshot = sample->tid ? intake->recording->snapshots.len : 0,
		.pid = sample->pid,
		.tid = sample->tid,
		.time = sample->time,
	};
	bool more = tw_cursor_le(body, 4);
	if (body->overrun)
		return true;
	blob.len = tw_cursor_left(body);
	blob.data = tw_cursor_take(body, blob.len);
	if (more || transient || intake->blob.len) {
		tw_buffer_add(&intake->blob, blob.data, blob.len);
		if (intake->blob.failed)
			return tw_fail_memory(err);
		if (more)
			return true;
		blob.len = intake->blob.len;
		blob.data = tw_intake_copy(intake, intake->blob.data, blob.len);
		intake->blob.len = 0;
	}
	if (blob.tid && !tw_intake_thread(intake, blob.pid, blob.tid, err))
		return false;
	return (blob.data && tw_vec_push(&intake->recording->blobs, blob)) || tw_fail_memory(err);
}

static bool read_kind(struct tw_intake *intake, uint16_t kind, struct tw_cursor *body,
		      bool transient, const struct tw_sample *sample, struct tw_error *err)
{
	tw_intake_saw_time(intake, sample->time);
	switch (kind) {
	case TW_ADDITION_SNAPSHOT:
		return read_snapshot(intake, body, sample, err);
	case TW_ADDITION_CLOCK:
		return read_clock(intake, body, sample->time, err);
	case TW_ADDITION_HOLD:
		return read_hold(intake, body, sample->time, err);
	case TW_ADDITION_UNTRACED:
		return read_untraced(intake, sample, err);
	case TW_ADDITION_BLOB:
		return read_blob(intake, body, transient, sample, err);
	case TW_ADDITION_PIECE:
		intake->padding = tw_cursor_le(body, 8) % 8;
		intake->lost_before = tw_cursor_le(body, 8);
		return true;
	default:
		return true;
	}
}

bool tw_intake_addition(struct tw_intake *intake, struct tw_record *record,
			const struct tw_sample *sample, struct tw_error *err)
{
	struct tw_cursor raw = sample->raw;
	if (tw_cursor_le(&raw, 4) != TW_ADDITION_MAGIC)
		return true;
	uint16_t version = tw_cursor_le(&raw, 2);
	uint16_t kind = tw_cursor_le(&raw, 2);
	uint32_t len = tw_cursor_le(&raw, 4);
	struct tw_cursor body = tw_cursor_over(tw_cursor_take(&raw, len), len);
	if (version > TW_FORMAT_VERSION)
		return tw_fail(
			err, TW_BAD_INPUT, "upgrade tickwise",
			"%s is in format version %u, and this tickwise reads up to version %u",
			intake->recording->path, version, TW_FORMAT_VERSION);
	bool done = true;
	if (!raw.overrun && kind == TW_ADDITION_SETUP)
		done = read_setup(intake, version, &body, err);
	else if (!raw.overrun && intake->recording->format_version)
		done = read_kind(intake, kind, &body, record->transient, sample, err);
	record->body.overrun |= raw.overrun || body.overrun;
	return done;
}
