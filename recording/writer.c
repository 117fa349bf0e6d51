#include "recording/writer.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/map.h"
#include "base/vec.h"
#include "recording/cache.h"
#include "recording/encode.h"
#include "recording/identity.h"
#include "recording/owner.h"
#include "recording/packets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FLUSH_BYTES (256 << 10)
#define MIN_RECORD_BYTES (16 << 10)
#define MAX_RECORD_BYTES (16 << 20)

// One thread's trace.
struct queue {
	struct tw_stamp stamp;
	uint64_t offset, tsc;
	struct tw_buffer pending;
	bool lost_before;
};

struct tw_writer {
	char *path;
	FILE *notes;
	struct tw_setup setup;   // without its strings
	struct tw_output output; // until the file has its name
	int fd;
	struct tw_perf_header header;
	uint64_t written;
	struct tw_buffer records; // not yet written
	struct tw_error failure;  // the first; nothing is written after it
	TW_VEC(struct queue) queues;
	struct tw_map queue_of_tid;
	TW_VEC(size_t) waiting; // the queues that may have pending bytes
	uint64_t pending_bytes;
	struct tw_buffer build_ids;
	struct tw_map listed_ids;
	bool cache_noted;
};

static void fail_memory(struct tw_writer *writer)
{
	if (!writer->failure.code)
		(void)tw_fail_memory(&writer->failure);
}

static void fail_errno(struct tw_writer *writer)
{
	if (!writer->failure.code)
		tw_error_set_errno(&writer->failure, "cannot write %s", writer->path);
}

static bool report(const struct tw_writer *writer, struct tw_error *err)
{
	if (writer->failure.code)
		*err = writer->failure;
	return !writer->failure.code;
}

static void write_out(struct tw_writer *writer, const void *bytes, size_t len)
{
	if (!writer->failure.code && !tw_write_all(writer->fd, bytes, len))
		fail_errno(writer);
	writer->written += len;
}

static void flush(struct tw_writer *writer)
{
	if (writer->records.failed)
		fail_memory(writer);
	write_out(writer, writer->records.data, writer->records.len);
	writer->records.len = 0;
}

static void flush_if_due(struct tw_writer *writer)
{
	if (writer->records.len >= FLUSH_BYTES)
		flush(writer);
}

static bool give_name(struct tw_writer *writer, struct tw_error *err)
{
	const char *path = writer->output.path;
	tw_cleanup(tw_free) char *old = NULL;
	if (path && asprintf(&old, "%s.old", path) < 0) {
		old = NULL;
		return tw_fail_memory(err);
	}
	if (path && rename(path, old) && errno != ENOENT)
		return tw_fail_errno(err, "cannot rename %s to %s", path, old);
	return tw_output_commit(&writer->output, err);
}

bool tw_writer_create_whole(const char *path, const struct tw_setup *setup, FILE *notes,
			    struct tw_writer **out, struct tw_error *err)
{
	struct stat status;
	if (!strcmp(path, "-") || (!stat(path, &status) && S_ISFIFO(status.st_mode)))
		return tw_fail(err, TW_USAGE, "give -o the name of a file",
			       "a recording cannot be written to a pipe");
	tw_cleanup(tw_writer_destroy) struct tw_writer *writer = malloc(sizeof(*writer));
	if (!writer)
		return tw_fail_memory(err);
	*writer = (struct tw_writer){ .path = strdup(path), .notes = notes, .fd = -1 };
	writer->setup = (struct tw_setup){ setup->source,       setup->conv, setup->pt,
					   setup->buffer_bytes, NULL,        NULL };
	if (!writer->path)
		return tw_fail_memory(err);
	if (!tw_output_open(path, &writer->output, err))
		return false;
	writer->fd = fcntl(fileno(writer->output.stream), F_DUPFD_CLOEXEC, 0);
	if (writer->fd < 0)
		fail_errno(writer);
	tw_sudo_hand_over(writer->fd);
	writer->header = tw_encode_head(&writer->records, setup);
	flush(writer);
	if (!report(writer, err))
		return false;
	*out = tw_take(writer);
	return true;
}

bool tw_writer_create(const char *path, const struct tw_setup *setup, FILE *notes,
		      struct tw_writer **out, struct tw_error *err)
{
	tw_cleanup(tw_writer_destroy) struct tw_writer *writer = NULL;
	if (!tw_writer_create_whole(path, setup, notes, &writer, err) || !give_name(writer, err))
		return false;
	*out = tw_take(writer);
	return true;
}

void tw_writer_destroy(struct tw_writer **writer)
{
	struct tw_writer *self = tw_take(*writer);
	if (!self)
		return;
	tw_close_fd(&self->fd);
	tw_output_discard(&self->output);
	tw_buffer_free(&self->records);
	tw_buffer_free(&self->build_ids);
	tw_vec_each(queue, &self->queues)
		tw_buffer_free(&queue->pending);
	tw_vec_free(&self->queues);
	tw_vec_free(&self->waiting);
	tw_map_free(&self->queue_of_tid);
	tw_map_free(&self->listed_ids);
	free(self->path);
	free(self);
}

uint64_t tw_writer_size(const struct tw_writer *writer)
{
	return writer->written + writer->records.len + writer->pending_bytes;
}

static void end_sideband(struct tw_writer *writer, size_t start, struct tw_stamp stamp)
{
	tw_encode_end_stamped(&writer->records, start, stamp, TW_ID_SIDEBAND);
	flush_if_due(writer);
}

static size_t begin_about(struct tw_buffer *out, uint32_t type, uint16_t misc,
			  struct tw_stamp stamp)
{
	size_t start = tw_encode_begin(out, type, misc | PERF_RECORD_MISC_USER);
	tw_buffer_le(out, stamp.pid, 4);
	tw_buffer_le(out, stamp.tid, 4);
	return start;
}

void tw_writer_comm(struct tw_writer *writer, struct tw_stamp stamp, const char *name, bool exec)
{
	size_t start = begin_about(&writer->records, PERF_RECORD_COMM,
				   exec ? PERF_RECORD_MISC_COMM_EXEC : 0, stamp);
	tw_encode_name(&writer->records, name);
	end_sideband(writer, start, stamp);
}

static void list_build_id(struct tw_writer *writer, const struct tw_mmap *mmap)
{
	uint64_t *listed = tw_map_insert(&writer->listed_ids,
					 tw_hash_bytes(mmap->build_id.bytes, mmap->build_id.len));
	if (!listed)
		fail_memory(writer);
	else if (!(*listed)++)
		tw_encode_build_id(&writer->build_ids, mmap->name, mmap->build_id);
}

void tw_writer_mmap(struct tw_writer *writer, struct tw_stamp stamp, const struct tw_mmap *mmap)
{
	struct tw_buffer *out = &writer->records;
	struct tw_build_id id = { .len = mmap->build_id.len };
	memcpy(id.bytes, mmap->build_id.bytes, id.len);
	size_t start = begin_about(out, PERF_RECORD_MMAP2,
				   id.len ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0, stamp);
	tw_buffer_le(out, mmap->start, 8);
	tw_buffer_le(out, mmap->size, 8);
	tw_buffer_le(out, mmap->offset, 8);
	tw_buffer_le(out, id.len, 4);
	tw_buffer_add(out, id.bytes, sizeof(id.bytes));
	tw_buffer_le(out, PROT_READ | PROT_EXEC, 4);
	tw_buffer_le(out, MAP_PRIVATE, 4);
	tw_encode_name(out, mmap->name);
	end_sideband(writer, start, stamp);
	if (id.len)
		list_build_id(writer, mmap);
}

static void add_task(struct tw_writer *writer, uint32_t type, struct tw_stamp stamp, int32_t ppid,
		     int32_t ptid)
{
	const int32_t ids[] = { stamp.pid, ppid, stamp.tid, ptid };
	size_t start = tw_encode_begin(&writer->records, type, 0);
	tw_buffer_add(&writer->records, ids, sizeof(ids));
	tw_buffer_le(&writer->records, stamp.time, 8);
	end_sideband(writer, start, stamp);
}

void tw_writer_fork(struct tw_writer *writer, struct tw_stamp child, int32_t ppid, int32_t ptid)
{
	add_task(writer, PERF_RECORD_FORK, child, ppid, ptid);
}

void tw_writer_exit(struct tw_writer *writer, struct tw_stamp stamp)
{
	add_task(writer, PERF_RECORD_EXIT, stamp, stamp.pid, stamp.tid);
}

void tw_writer_switch(struct tw_writer *writer, struct tw_stamp stamp, bool out, bool preempted)
{
	uint16_t misc = (out ? PERF_RECORD_MISC_SWITCH_OUT : 0) |
			(out && preempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0);
	end_sideband(writer, tw_encode_begin(&writer->records, PERF_RECORD_SWITCH, misc), stamp);
}

static void add_words(struct tw_writer *writer, struct tw_stamp stamp, enum tw_addition_kind kind,
		      const uint64_t *words, size_t count)
{
	size_t start = tw_encode_begin_addition(&writer->records, stamp, kind);
	tw_buffer_add(&writer->records, words, count * sizeof(*words));
	tw_encode_end_addition(&writer->records, start);
	flush_if_due(writer);
}

void tw_writer_hold(struct tw_writer *writer, const struct tw_hold *hold)
{
	// Its thread is left out of the stamp, since perf would take a wrong pid from there.
	const uint64_t words[] = { hold->tid, hold->end };
	add_words(writer, (struct tw_stamp){ .time = hold->start }, TW_ADDITION_HOLD, words, 2);
}

void tw_writer_untraced(struct tw_writer *writer, struct tw_stamp stamp)
{
	add_words(writer, stamp, TW_ADDITION_UNTRACED, NULL, 0);
}

void tw_writer_clock(struct tw_writer *writer, uint64_t time, uint64_t wall_ns)
{
	add_words(writer, (struct tw_stamp){ .time = time }, TW_ADDITION_CLOCK, &wall_ns, 1);
}

void tw_writer_blob(struct tw_writer *writer, struct tw_stamp stamp, enum tw_blob_kind kind,
		    const void *bytes, size_t len)
{
	struct tw_cursor rest = tw_cursor_over(bytes, len);
	do {
		size_t part = TW_MIN(tw_cursor_left(&rest), TW_BLOB_IN_PLACE);
		size_t start = tw_encode_begin_addition(&writer->records, stamp, TW_ADDITION_BLOB);
		tw_buffer_le(&writer->records, kind, 4);
		tw_buffer_le(&writer->records, part < tw_cursor_left(&rest), 4);
		tw_buffer_add(&writer->records, tw_cursor_take(&rest, part), part);
		tw_encode_end_addition(&writer->records, start);
		flush_if_due(writer);
	} while (tw_cursor_left(&rest));
}

static void keep(struct tw_writer *writer, const struct tw_image *image, struct tw_build_id *id)
{
	struct tw_error why;
	if (tw_cache_keep(image, id, &why) || writer->cache_noted)
		return;
	writer->cache_noted = true;
	tw_note(writer->notes,
		"images are not kept (%s), so this recording decodes only until its programs change",
		why.cause);
}

bool tw_writer_keep_file(struct tw_writer *writer, const char *name, const char *path,
			 struct tw_build_id *id, struct tw_error *err)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	if (!tw_code_open(name, path, NULL, &image, err))
		return false;
	keep(writer, image, id);
	return true;
}

bool tw_writer_keep_bytes(struct tw_writer *writer, const char *name, const void *bytes, size_t len,
			  struct tw_build_id *id, struct tw_error *err)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	if (!tw_image_open_bytes(name, bytes, len, &image, err))
		return false;
	keep(writer, image, id);
	return true;
}

static void announce_piece(struct tw_writer *writer, const struct queue *queue, size_t padding)
{
	if (queue->lost_before) {
		// This is for perf, which reports the loss.
		const uint64_t aux[] = { queue->offset, 0, PERF_AUX_FLAG_TRUNCATED };
		size_t start = tw_encode_begin(&writer->records, PERF_RECORD_AUX, 0);
		tw_buffer_add(&writer->records, aux, sizeof(aux));
		tw_encode_end_stamped(&writer->records, start, queue->stamp, TW_ID_TRACE);
	}
	const uint64_t words[] = { padding, queue->lost_before };
	if (padding || queue->lost_before)
		add_words(writer, queue->stamp, TW_ADDITION_PIECE, words, 2);
}

// Writes the first `len` pending bytes as one record.
static void write_pending(struct tw_writer *writer, struct queue *queue, size_t len)
{
	if (!len)
		return;
	static const uint8_t zeros[8];
	size_t padding = -len % 8;
	announce_piece(writer, queue, padding);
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
	flush(writer);
	write_out(writer, queue->pending.data, len);
	write_out(writer, zeros, padding);
	// The rest moves to a small buffer, so that a thousand threads do not each hold a large
	// one.
	struct tw_buffer rest = { 0 };
	tw_buffer_add(&rest, queue->pending.data + len, queue->pending.len - len);
	if (rest.failed)
		fail_memory(writer);
	tw_buffer_free(&queue->pending);
	queue->pending = rest;
	queue->offset += len;
	queue->lost_before = false;
	writer->pending_bytes -= len;
}

static void write_all_pending(struct tw_writer *writer)
{
	tw_vec_each(index, &writer->waiting) {
		struct queue *queue = &writer->queues.items[*index];
		write_pending(writer, queue, queue->pending.len);
	}
	writer->waiting.len = 0;
}

// perf cannot decode a packet that straddles two records, so a stream is cut only before a PSB.
static void write_up_to_psb(struct tw_writer *writer, struct queue *queue, size_t added)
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

static void add_pending(struct tw_writer *writer, struct queue *queue, const void *bytes,
			size_t len)
{
	bool listed =
		queue->pending.len || tw_vec_push(&writer->waiting, queue - writer->queues.items);
	tw_buffer_add(&queue->pending, bytes, len);
	writer->pending_bytes += len;
	if (!listed || queue->pending.failed)
		fail_memory(writer);
	else if (!writer->setup.buffer_bytes)
		write_up_to_psb(writer, queue, len);
}

static struct queue *queue_of(struct tw_writer *writer, struct tw_stamp stamp)
{
	uint64_t *number = tw_map_insert(&writer->queue_of_tid, (uint32_t)stamp.tid);
	if (number && !*number && tw_vec_push(&writer->queues, (struct queue){ 0 })) {
		*number = writer->queues.len;
		// A record of trace names its thread, but not the process.
		size_t start = begin_about(&writer->records, PERF_RECORD_ITRACE_START, 0, stamp);
		tw_encode_end_stamped(&writer->records, start, stamp, TW_ID_TRACE);
	}
	return number && *number ? &writer->queues.items[*number - 1] : NULL;
}

bool tw_writer_trace(struct tw_writer *writer, struct tw_stamp stamp, uint64_t tsc,
		     const void *bytes, size_t len, bool lost_before, struct tw_error *err)
{
	struct queue *queue = queue_of(writer, stamp);
	if (!queue)
		return tw_fail_memory(err);
	// A ring's bytes become one record, when the next ring's come.
	if (writer->setup.buffer_bytes && !queue->pending.len)
		write_all_pending(writer);
	if (lost_before)
		write_pending(writer, queue, queue->pending.len);
	queue->stamp = stamp;
	queue->tsc = tsc;
	queue->lost_before |= lost_before;
	for (size_t at = 0; at < len && !writer->failure.code; at += MAX_RECORD_BYTES)
		add_pending(writer, queue, (const uint8_t *)bytes + at,
			    TW_MIN(len - at, MAX_RECORD_BYTES));
	return report(writer, err);
}

bool tw_writer_end_snapshot(struct tw_writer *writer, const struct tw_snapshot *snapshot,
			    struct tw_error *err)
{
	write_all_pending(writer);
	struct tw_stamp stamp = { snapshot->pid, snapshot->tid, snapshot->time };
	size_t start = tw_encode_begin_addition(&writer->records, stamp, TW_ADDITION_SNAPSHOT);
	tw_snapshot_encode(&writer->records, snapshot);
	tw_encode_end_addition(&writer->records, start);
	flush(writer);
	// A device such as /dev/null cannot be synced.
	if (!writer->output.stream && fdatasync(writer->fd) && errno != EINVAL)
		fail_errno(writer);
	return report(writer, err);
}

bool tw_writer_finish(struct tw_writer *writer, struct tw_error *err)
{
	write_all_pending(writer);
	flush(writer);
	tw_encode_tables(&writer->records, &writer->setup, &writer->build_ids, writer->written,
			 &writer->header);
	flush(writer);
	if (!writer->failure.code && pwrite(writer->fd, &writer->header, sizeof(writer->header),
					    0) != sizeof(writer->header))
		fail_errno(writer);
	if (close(writer->fd))
		fail_errno(writer);
	writer->fd = -1;
	return report(writer, err) && (!writer->output.stream || give_name(writer, err));
}
