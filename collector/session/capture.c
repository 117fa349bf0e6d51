#include "collector/session/capture.h"

#include "base/cursor.h"

enum capture_record_kind { RECORD_TRACE, RECORD_BLOB, RECORD_SWITCH, RECORD_HOLD };

// In a part's buffer, each is followed by its `len` bytes.
struct capture_record {
	enum capture_record_kind kind;
	enum tw_blob_kind blob;
	bool lost_before, out, preempted;
	uint64_t time, until;
	size_t len;
};

struct tw_capture_part *tw_capture_find(const struct tw_capture *capture,
					const struct tw_task *task)
{
	const uint64_t *index = tw_map_find(&capture->part_of, (uintptr_t)task);
	return index ? &capture->parts.items[*index] : NULL;
}

static struct tw_capture_part *add_part(struct tw_capture *capture, struct tw_capture_part part)
{
	if (!tw_vec_reserve(&capture->parts, capture->parts.len + 1) ||
	    (part.task &&
	     !tw_map_set(&capture->part_of, (uintptr_t)part.task, capture->parts.len))) {
		tw_buffer_free(&part.records);
		capture->failed = true;
		return NULL;
	}
	capture->bytes += part.records.len;
	capture->parts.items[capture->parts.len++] = part;
	return tw_vec_last(&capture->parts);
}

static void add(struct tw_capture *capture, struct tw_task *task,
		const struct capture_record *record, const void *bytes)
{
	struct tw_capture_part *part = tw_capture_find(capture, task);
	if (!part)
		part = add_part(capture, (struct tw_capture_part){ .task = task,
								   .pid = task->process->pid,
								   .tid = task->tid,
								   .born = task->born });
	if (!part)
		return;
	memcpy(part->name, task->name, sizeof(part->name));
	tw_buffer_add(&part->records, record, sizeof(*record));
	if (record->len)
		tw_buffer_add(&part->records, bytes, record->len);
	capture->bytes += sizeof(*record) + record->len;
	capture->failed |= part->records.failed;
}

void tw_capture_trace(struct tw_capture *capture, struct tw_task *task, uint64_t tsc,
		      const void *bytes, size_t len, bool lost_before)
{
	struct capture_record record = {
		.kind = RECORD_TRACE, .time = tsc, .len = len, .lost_before = lost_before
	};
	add(capture, task, &record, bytes);
}

void tw_capture_blob(struct tw_capture *capture, struct tw_task *task, uint64_t time,
		     enum tw_blob_kind kind, const void *bytes, size_t len)
{
	struct capture_record record = {
		.kind = RECORD_BLOB, .blob = kind, .time = time, .len = len
	};
	add(capture, task, &record, bytes);
}

void tw_capture_switch(struct tw_capture *capture, struct tw_task *task, uint64_t time, bool out,
		       bool preempted)
{
	struct capture_record record = {
		.kind = RECORD_SWITCH, .time = time, .out = out, .preempted = preempted
	};
	add(capture, task, &record, NULL);
}

void tw_capture_hold(struct tw_capture *capture, struct tw_task *task, const struct tw_hold *hold)
{
	struct capture_record record = { .kind = RECORD_HOLD,
					 .time = hold->start,
					 .until = hold->end };
	add(capture, task, &record, NULL);
}

void tw_capture_seal(struct tw_capture *capture, const struct tw_task *task, uint64_t ended)
{
	struct tw_capture_part *part = tw_capture_find(capture, task);
	if (!part)
		return;
	memcpy(part->name, task->name, sizeof(part->name));
	part->ended = ended;
	part->task = NULL;
	tw_map_remove(&capture->part_of, (uintptr_t)task);
}

// Removes the parts that have been emptied.
static void compact(struct tw_capture *capture)
{
	size_t kept = 0;
	tw_vec_each(part, &capture->parts) {
		if (!part->records.data)
			continue;
		if (part->task)
			tw_map_set(&capture->part_of, (uintptr_t)part->task, kept);
		capture->parts.items[kept++] = *part;
	}
	capture->parts.len = kept;
}

void tw_capture_move(struct tw_capture *from, const struct tw_task *task, struct tw_capture *to)
{
	to->failed |= from->failed;
	tw_vec_each(part, &from->parts) {
		if (part->task != task)
			continue;
		from->bytes -= part->records.len;
		add_part(to, *part);
		part->records = (struct tw_buffer){ 0 };
	}
	tw_map_remove(&from->part_of, (uintptr_t)task);
	compact(from);
}

void tw_capture_trim(struct tw_capture *capture, uint64_t bytes, size_t parts)
{
	size_t left = capture->parts.len;
	tw_vec_each(part, &capture->parts) {
		if ((capture->bytes <= bytes && left <= parts) || part->task)
			continue;
		left--;
		capture->bytes -= part->records.len;
		tw_buffer_free(&part->records);
	}
	compact(capture);
}

// Writes a thread's FORK and COMM records, if the file lacks them. This waits until it has trace,
// so that short-lived threads do not make the file grow.
static bool name_thread(const struct tw_capture_part *part, struct tw_writer *writer,
			struct tw_map *named, struct tw_error *err)
{
	uint64_t *known = tw_map_insert(named, part->tid);
	if (!known)
		return tw_fail_memory(err);
	uint64_t life = (part->born + 1) << 32;
	uint64_t identity = life | (uint32_t)tw_hash_bytes(part->name, strlen(part->name));
	struct tw_stamp birth = { part->pid, part->tid, part->born };
	if (part->tid != part->pid && (*known ^ life) >> 32)
		tw_writer_fork(writer, birth, part->pid, part->pid);
	if (*known != identity)
		tw_writer_comm(writer, birth, part->name, false);
	*known = identity;
	return true;
}

// `follows` says that the snapshot has earlier trace of this thread. A loss before its first bytes
// is not a gap.
static bool write_part(const struct tw_capture_part *part, bool follows,
		       const struct tw_capture_file *file, struct tw_error *err)
{
	struct tw_writer *writer = file->writer;
	struct tw_cursor cursor = tw_cursor_over(part->records.data, part->records.len);
	for (const uint8_t *head;
	     (head = tw_cursor_take(&cursor, sizeof(struct capture_record)));) {
		struct capture_record record;
		memcpy(&record, head, sizeof(record));
		const uint8_t *bytes = tw_cursor_take(&cursor, record.len);
		struct tw_stamp stamp = { part->pid, part->tid, record.time };
		if (record.kind == RECORD_TRACE)
			stamp.time = tw_perf_time(&file->conv, record.time);
		if (record.kind == RECORD_BLOB)
			tw_writer_blob(writer, stamp, record.blob, bytes, record.len);
		else if (record.kind == RECORD_SWITCH)
			tw_writer_switch(writer, stamp, record.out, record.preempted);
		else if (record.kind == RECORD_HOLD)
			tw_writer_hold(writer,
				       &(struct tw_hold){ part->tid, record.time, record.until });
		else if (!tw_writer_trace(writer, stamp, record.time, bytes, record.len,
					  record.lost_before && follows, err))
			return false;
		follows |= record.kind == RECORD_TRACE;
	}
	if (part->ended)
		tw_writer_exit(writer, (struct tw_stamp){ part->pid, part->tid, part->ended });
	return true;
}

static int by_thread(const void *left, const void *right)
{
	const struct tw_capture_part *a = left, *b = right;
	return a->tid != b->tid ? TW_COMPARE(a->tid, b->tid) : TW_COMPARE(a->born, b->born);
}

bool tw_capture_write(struct tw_capture *capture, struct tw_capture_file *file,
		      struct tw_error *err)
{
	bool written = !capture->failed || tw_fail_memory(err);
	tw_vec_sort(&capture->parts, by_thread);
	tw_vec_each(part, &capture->parts) {
		bool follows = file->streamed ||
			       (part > capture->parts.items && part[-1].tid == part->tid);
		written = written && name_thread(part, file->writer, &file->named, err) &&
			  write_part(part, follows, file, err);
	}
	tw_capture_free(capture);
	return written;
}

void tw_capture_free(struct tw_capture *capture)
{
	tw_vec_each(part, &capture->parts)
		tw_buffer_free(&part->records);
	tw_vec_free(&capture->parts);
	tw_map_free(&capture->part_of);
	*capture = (struct tw_capture){ 0 };
}
