#include "collector/session/capture.h"

#include "base/cleanup.h"
#include "base/tsc.h"

#include <errno.h>

struct tw_capture_part *tw_capture_find(const struct tw_capture *capture,
					const struct tw_task *task)
{
	const uint64_t *index = tw_map_find(&capture->part_of, (uintptr_t)task);
	return index ? &capture->parts.items[*index] : NULL;
}

struct tw_capture_part *tw_capture_find_tid(const struct tw_capture *capture, int32_t tid)
{
	for (size_t i = capture->parts.len; i-- > 0;)
		if (capture->parts.items[i].tid == tid)
			return &capture->parts.items[i];
	return NULL;
}

void tw_capture_fail(struct tw_capture *capture, int error)
{
	capture->error = capture->error ? capture->error : error;
}

void tw_capture_part_empty(struct tw_capture_part *part)
{
	tw_vec_each(fragment, &part->fragments)
		tw_fragment_free(fragment);
	tw_vec_free(&part->fragments);
	part->bytes = 0;
}

static struct tw_capture_part *add_part(struct tw_capture *capture, struct tw_capture_part part)
{
	if (!tw_vec_reserve(&capture->parts, capture->parts.len + 1) ||
	    (part.task &&
	     !tw_map_set(&capture->part_of, (uintptr_t)part.task, capture->parts.len))) {
		tw_capture_part_empty(&part);
		tw_capture_fail(capture, ENOMEM);
		return NULL;
	}
	capture->bytes += part.bytes;
	capture->parts.items[capture->parts.len++] = part;
	return tw_vec_last(&capture->parts);
}

// Finds or adds the task's part. Null when memory runs out.
static struct tw_capture_part *part_for(struct tw_capture *capture, const struct tw_task *task)
{
	struct tw_capture_part *part = tw_capture_find(capture, task);
	if (!part)
		part = add_part(capture, (struct tw_capture_part){ .task = task,
								   .pid = task->process->pid,
								   .tid = task->tid,
								   .born = task->born,
								   .bytes = TW_PART_BYTES });
	if (part)
		memcpy(part->name, task->name, sizeof(part->name));
	return part;
}

// The task's part, whose last fragment can be added to. Null when memory runs out.
static struct tw_capture_part *open_part(struct tw_capture *capture, const struct tw_task *task)
{
	struct tw_capture_part *part = part_for(capture, task);
	if (!part)
		return NULL;
	bool is_open =
		part->fragments.len > part->pinned && !tw_vec_last(&part->fragments)->spooled.len;
	if (is_open || tw_vec_push(&part->fragments, (struct tw_fragment){ 0 }))
		return part;
	tw_capture_fail(capture, ENOMEM);
	return NULL;
}

static void add(struct tw_capture *capture, struct tw_task *task,
		const struct tw_fragment_record *record, const void *bytes)
{
	struct tw_capture_part *part = open_part(capture, task);
	if (!part)
		return;
	struct tw_fragment *fragment = tw_vec_last(&part->fragments);
	uint64_t before = fragment->cost;
	tw_fragment_add(fragment, record, bytes);
	part->bytes += fragment->cost - before;
	capture->bytes += fragment->cost - before;
	capture->unspilled += fragment->cost - before;
	if (fragment->records.failed)
		tw_capture_fail(capture, ENOMEM);
}

void tw_capture_trace(struct tw_capture *capture, struct tw_task *task, uint64_t tsc,
		      const void *bytes, size_t len, bool lost_before)
{
	struct tw_fragment_record record = {
		.kind = TW_RECORD_TRACE, .time = tsc, .len = len, .lost_before = lost_before
	};
	add(capture, task, &record, bytes);
}

void tw_capture_events(struct tw_capture *capture, struct tw_task *task, uint64_t time,
		       struct tw_probe_batch batch, const struct tw_probe_event *events,
		       size_t count)
{
	// A ring's worth would otherwise be moved several times as the buffer grows.
	struct tw_capture_part *part = open_part(capture, task);
	if (part)
		tw_buffer_room(&tw_vec_last(&part->fragments)->records,
			       count * sizeof(*events) + (count / TW_EVENTS_PER_BATCH + 1) *
								 sizeof(struct tw_fragment_record));
	size_t at = 0;
	do {
		size_t len = TW_MIN(count - at, TW_EVENTS_PER_BATCH);
		struct tw_fragment_record record = { .kind = TW_RECORD_EVENTS,
						     .lost_before = batch.lost_before && !at,
						     .time = time,
						     .until = batch.until,
						     .len = len * sizeof(*events),
						     .lasting_sp = at ? 0 : batch.lasting_sp };
		add(capture, task, &record, len ? events + at : NULL);
		at += len;
	} while (at < count);
}

void tw_capture_samples(struct tw_capture *capture, struct tw_task *task, uint64_t from,
			uint64_t until, const struct tw_buffer *samples)
{
	struct tw_fragment_record record = {
		.kind = TW_RECORD_SAMPLES, .time = from, .until = until, .len = samples->len
	};
	add(capture, task, &record, samples->data);
}

void tw_capture_blob(struct tw_capture *capture, struct tw_task *task, uint64_t from,
		     uint64_t until, enum tw_blob_kind kind, const struct tw_buffer *blob)
{
	struct tw_fragment_record record = {
		.kind = TW_RECORD_BLOB, .blob = kind, .time = from, .until = until, .len = blob->len
	};
	add(capture, task, &record, blob->data);
}

void tw_capture_switch(struct tw_capture *capture, struct tw_task *task, uint64_t time, bool out,
		       bool preempted)
{
	struct tw_fragment_record record = {
		.kind = TW_RECORD_SWITCH, .time = time, .out = out, .preempted = preempted
	};
	add(capture, task, &record, NULL);
}

void tw_capture_hold(struct tw_capture *capture, struct tw_task *task, const struct tw_hold *hold)
{
	struct tw_fragment_record record = { .kind = TW_RECORD_HOLD,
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

void tw_capture_pin(struct tw_capture *capture, const struct tw_task *task)
{
	struct tw_capture_part *part = tw_capture_find(capture, task);
	if (part)
		part->pinned = part->fragments.len;
}

void tw_capture_compact(struct tw_capture *capture)
{
	size_t kept = 0;
	tw_vec_each(part, &capture->parts) {
		if (!part->bytes)
			continue;
		if (part->task)
			tw_map_set(&capture->part_of, (uintptr_t)part->task, kept);
		capture->parts.items[kept++] = *part;
	}
	capture->parts.len = kept;
}

void tw_capture_move(struct tw_capture *from, const struct tw_task *task, struct tw_capture *to)
{
	tw_capture_fail(to, from->error);
	for (size_t cause = 0; cause < TW_CAUSES; cause++) {
		to->lost_history[cause] += from->lost_history[cause];
		to->lost_trace[cause] += from->lost_trace[cause];
		from->lost_history[cause] = from->lost_trace[cause] = 0;
	}
	tw_vec_each(part, &from->parts) {
		if (part->task != task)
			continue;
		from->bytes -= part->bytes;
		to->unspilled += part->bytes;
		add_part(to, *part);
		*part = (struct tw_capture_part){ 0 };
	}
	tw_map_remove(&from->part_of, (uintptr_t)task);
	tw_capture_compact(from);
}

void tw_capture_replace(struct tw_capture *from, int32_t except, struct tw_capture *to)
{
	tw_cleanup(tw_map_free) struct tw_map moved = { 0 };
	tw_vec_each(part, &from->parts)
		if (part->tid != except && !tw_map_set(&moved, part->tid, true))
			return;
	tw_vec_each(part, &to->parts) {
		if (!tw_map_find(&moved, part->tid))
			continue;
		to->bytes -= part->bytes;
		tw_capture_part_empty(part);
	}
	tw_capture_compact(to);
	tw_vec_each(part, &from->parts)
		if (part->tid == except) {
			from->bytes -= part->bytes;
			tw_capture_part_empty(part);
		}
	tw_capture_compact(from);
	tw_capture_move(from, NULL, to);
}

void tw_capture_append(struct tw_capture *capture, struct tw_capture_part *part, uint64_t now)
{
	struct tw_capture_part *to = part_for(capture, part->task);
	if (!to)
		return;
	tw_vec_each(fragment, &part->fragments) {
		fragment->appended = now;
		fragment->appended_tsc = tw_rdtsc();
		if (!tw_vec_push(&to->fragments, *fragment)) {
			tw_capture_fail(capture, ENOMEM);
			return;
		}
		to->bytes += fragment->cost;
		capture->bytes += fragment->cost;
		*fragment = (struct tw_fragment){ 0 };
	}
}

uint64_t tw_capture_forget(struct tw_capture *capture, struct tw_capture_part *part, uint64_t bytes,
			   uint64_t before)
{
	struct tw_fragment *first = part->fragments.items, *kept = first;
	uint64_t time = 0;
	for (; kept < tw_vec_last(&part->fragments) && part->bytes - kept->cost >= bytes &&
	       kept->appended_tsc < before;
	     kept++) {
		time = kept->appended;
		part->bytes -= kept->cost;
		capture->bytes -= kept->cost;
		tw_fragment_free(kept);
	}
	tw_vec_drop_first(&part->fragments, kept - first);
	return time;
}

size_t tw_capture_trim(struct tw_capture *capture, uint64_t bytes, size_t parts)
{
	size_t left = capture->parts.len, threads = 0;
	tw_vec_each(part, &capture->parts) {
		if ((capture->bytes <= bytes && left <= parts) || part->task)
			continue;
		left--;
		threads += !part->is_cut;
		capture->bytes -= part->bytes;
		tw_capture_part_empty(part);
	}
	tw_capture_compact(capture);
	return threads;
}

bool tw_capture_spill(struct tw_capture *capture, struct tw_spool *spool)
{
	capture->unspilled = 0;
	tw_vec_each(part, &capture->parts)
		tw_vec_each(fragment, &part->fragments)
			if (!tw_fragment_spill(fragment, spool))
				return false;
	return true;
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

static bool fail_to_keep(int error, struct tw_error *err)
{
	errno = error;
	return tw_fail_errno(err, "cannot keep a snapshot until it is written");
}

// `follows` says that the snapshot has earlier trace of this thread.
static bool write_part(struct tw_capture_part *part, bool follows,
		       const struct tw_capture_file *file, struct tw_error *err)
{
	struct tw_stamp thread = { part->pid, part->tid, part->ended };
	tw_vec_each(fragment, &part->fragments) {
		if (!tw_fragment_load(fragment))
			return fail_to_keep(errno, err);
		if (!tw_fragment_write(fragment, &file->conv, file->writer, thread, &follows, err))
			return false;
		tw_fragment_free(fragment);
	}
	if (part->ended)
		tw_writer_exit(file->writer, thread);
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
	bool written = !capture->error || fail_to_keep(capture->error, err);
	for (size_t cause = 0; cause < TW_CAUSES; cause++) {
		tw_writer_omit(file->writer, TW_OMITTED_HISTORY, cause,
			       capture->lost_history[cause]);
		tw_writer_omit(file->writer, TW_OMITTED_TRACE, cause, capture->lost_trace[cause]);
	}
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
		tw_capture_part_empty(part);
	tw_vec_free(&capture->parts);
	tw_map_free(&capture->part_of);
	*capture = (struct tw_capture){ 0 };
}
