/* writer.c: the life of the file: creating it, making snapshots durable, and finishing it. */
#include "recording/writer/state.h"

#include "base/cleanup.h"
#include "recording/cache/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define FLUSH_BYTES (256 << 10)
void tw_writer_fail_memory(struct tw_writer *writer)
{
	if (!writer->failure.code)
		(void)tw_fail_memory(&writer->failure);
}

static void fail_errno(struct tw_writer *writer)
{
	if (!writer->failure.code)
		tw_error_set_errno(&writer->failure, "cannot write %s", writer->path);
}

bool tw_writer_report(const struct tw_writer *writer, struct tw_error *err)
{
	if (writer->failure.code)
		*err = writer->failure;
	return !writer->failure.code;
}

void tw_writer_write(struct tw_writer *writer, const void *bytes, size_t len)
{
	if (!writer->failure.code && !tw_write_all(writer->fd, bytes, len))
		fail_errno(writer);
	writer->written += len;
}

void tw_writer_flush(struct tw_writer *writer)
{
	if (writer->records.failed)
		tw_writer_fail_memory(writer);
	tw_writer_write(writer, writer->records.data, writer->records.len);
	writer->records.len = 0;
}

void tw_writer_flush_if_due(struct tw_writer *writer)
{
	if (writer->records.len >= FLUSH_BYTES)
		tw_writer_flush(writer);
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
	tw_writer_flush(writer);
	if (!tw_writer_report(writer, err))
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

bool tw_writer_end_snapshot(struct tw_writer *writer, const struct tw_snapshot *snapshot,
			    struct tw_error *err)
{
	tw_writer_write_pending_trace(writer);
	struct tw_stamp stamp = { snapshot->pid, snapshot->tid, snapshot->time };
	size_t start = tw_encode_begin_addition(&writer->records, stamp, TW_ADDITION_SNAPSHOT);
	tw_snapshot_encode(&writer->records, snapshot);
	tw_encode_end_addition(&writer->records, start);
	tw_writer_flush(writer);
	// A device such as /dev/null cannot be synced.
	if (!writer->output.stream && fdatasync(writer->fd) && errno != EINVAL)
		fail_errno(writer);
	return tw_writer_report(writer, err);
}

bool tw_writer_finish(struct tw_writer *writer, struct tw_error *err)
{
	tw_writer_write_pending_trace(writer);
	tw_writer_flush(writer);
	tw_encode_tables(&writer->records, &writer->setup, &writer->build_ids, writer->written,
			 &writer->header);
	tw_writer_flush(writer);
	if (!writer->failure.code && pwrite(writer->fd, &writer->header, sizeof(writer->header),
					    0) != sizeof(writer->header))
		fail_errno(writer);
	if (close(writer->fd))
		fail_errno(writer);
	writer->fd = -1;
	return tw_writer_report(writer, err) && (!writer->output.stream || give_name(writer, err));
}
