#include "recording/writer.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/map.h"
#include "base/vec.h"
#include "recording/cache.h"
#include "recording/encode.h"
#include "recording/identity.h"
#include "recording/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FLUSH_BYTES (256 << 10)
#define STREAM_RECORD_BYTES (16 << 20)

// One thread's trace. perf pads each record to 8 bytes and decodes the padding, which would break
// a packet that goes on in the next record; so the odd bytes wait here.
struct queue {
	struct tw_stamp stamp;
	uint64_t offset, tsc;
	bool lost_before, waiting;
	uint8_t odd_len, odd[7];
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
	TW_VEC(uint32_t) waiting; // the queues that have had odd bytes in this snapshot
	struct tw_buffer staged;  // the next record's trace
	uint32_t staged_queue;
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

static void write_out(struct tw_writer *writer, struct tw_buffer *buffer, size_t len)
{
	if (buffer->failed)
		fail_memory(writer);
	if (!writer->failure.code && !tw_write_all(writer->fd, buffer->data, len))
		fail_errno(writer);
	writer->written += len;
	buffer->len = 0;
}

static void flush(struct tw_writer *writer)
{
	write_out(writer, &writer->records, writer->records.len);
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
	tw_buffer_free(&self->staged);
	tw_buffer_free(&self->build_ids);
	tw_vec_free(&self->queues);
	tw_vec_free(&self->waiting);
	tw_map_free(&self->queue_of_tid);
	tw_map_free(&self->listed_ids);
	free(self->path);
	free(self);
}

uint64_t tw_writer_size(const struct tw_writer *writer)
{
	return writer->written + writer->records.len + writer->staged.len;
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

// Writes the staged trace as one record: all of it, or all but its odd bytes.
static void write_staged(struct tw_writer *writer, bool all)
{
	struct tw_buffer *staged = &writer->staged;
	if (staged->failed)
		fail_memory(writer);
	if (!staged->len)
		return;
	struct queue *queue = &writer->queues.items[writer->staged_queue];
	size_t len = all ? staged->len : staged->len / 8 * 8;
	queue->odd_len = staged->len - len;
	memcpy(queue->odd, staged->data + len, queue->odd_len);
	if (queue->odd_len && !queue->waiting &&
	    !(queue->waiting = tw_vec_push(&writer->waiting, writer->staged_queue)))
		fail_memory(writer);
	staged->len = len;
	if (!len)
		return;
	tw_buffer_align(staged, 8);
	announce_piece(writer, queue, staged->len - len);
	// Given a TSC of 0, perf ignores the trace's times.
	struct tw_perf_auxtrace body = { staged->len,
					 queue->offset,
					 TW_MAX(queue->tsc, 1),
					 writer->staged_queue,
					 queue->stamp.tid,
					 -1,
					 0 };
	size_t start = tw_encode_begin(&writer->records, TW_PERF_AUXTRACE, 0);
	tw_buffer_add(&writer->records, &body, sizeof(body));
	tw_encode_end(&writer->records, start);
	flush(writer);
	write_out(writer, staged, staged->len);
	queue->offset += len;
	queue->lost_before = false;
}

// Makes it a queue's turn, which begins with its odd bytes.
static void stage(struct tw_writer *writer, uint32_t index)
{
	if (index != writer->staged_queue)
		write_staged(writer, true);
	struct queue *queue = &writer->queues.items[index];
	writer->staged_queue = index;
	tw_buffer_add(&writer->staged, queue->odd, queue->odd_len);
	queue->odd_len = 0;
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
	uint32_t index = queue - writer->queues.items;
	stage(writer, index);
	if (lost_before)
		write_staged(writer, true);
	queue->stamp = stamp;
	queue->tsc = tsc;
	queue->lost_before |= lost_before;
	struct tw_cursor rest = tw_cursor_over(bytes, len);
	do {
		stage(writer, index);
		size_t part = TW_MIN(tw_cursor_left(&rest), STREAM_RECORD_BYTES);
		tw_buffer_add(&writer->staged, tw_cursor_take(&rest, part), part);
		if (!writer->setup.buffer_bytes)
			write_staged(writer, false);
	} while (tw_cursor_left(&rest));
	return report(writer, err);
}

static void write_all_trace(struct tw_writer *writer)
{
	tw_vec_each(index, &writer->waiting) {
		stage(writer, *index);
		writer->queues.items[*index].waiting = false;
	}
	writer->waiting.len = 0;
	write_staged(writer, true);
}

bool tw_writer_end_snapshot(struct tw_writer *writer, const struct tw_snapshot *snapshot,
			    struct tw_error *err)
{
	write_all_trace(writer);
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
	write_all_trace(writer);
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
