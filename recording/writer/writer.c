#include "recording/writer/writer.h"

#include "base/cleanup.h"
#include "recording/cache/sudo.h"
#include "recording/writer/state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static bool commit_keeping_old(struct tw_writer *writer, struct tw_error *err)
{
	const char *path = writer->output.path;
	tw_cleanup(tw_free) char *old = path ? tw_asprintf("%s.old", path) : NULL;
	if (path && !old)
		return tw_fail_memory(err);
	if (path && rename(path, old) && errno != ENOENT)
		return tw_fail_errno(err, "cannot rename %s to %s", path, old);
	return tw_output_commit(&writer->output, err);
}

void tw_writer_omit(struct tw_writer *writer, enum tw_omission_kind kind,
		    enum tw_omission_cause cause, uint64_t count)
{
	writer->omitted[kind][cause] += count;
	writer->unnoted[kind][cause] += count;
}

// Prints what a limit has cost. Failures are explained where they happen, with their own remedies.
static void note_omissions(const struct tw_writer *writer)
{
	for (unsigned kind = 0; kind < TW_OMITTED_KINDS; kind++)
		for (unsigned cause = 0; cause < TW_CAUSES; cause++) {
			struct tw_omission omission = { kind, cause, writer->unnoted[kind][cause],
							0 };
			bool by_policy =
				cause == TW_CAUSE_MAX_SIZE || cause == TW_CAUSE_FORMAT_LIMIT ||
				cause == TW_CAUSE_OLD_THREADS || cause == TW_CAUSE_LONG_CALL;
			if (omission.count && by_policy)
				tw_note(writer->notes, "%s", tw_show_omission(&omission).text);
		}
}

// Nothing can be appended to a full disk, so the cause overwrites a spare record near the start. If
// that fails too, the file still reads as cut off.
static void record_failure(struct tw_writer *writer)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer record = { 0 };
	tw_encode_omission(&record,
			   (struct tw_omission){ TW_OMITTED_REST, writer->failure_cause, 1, 0 });
	if (!record.failed && lseek(writer->fd, (off_t)writer->spare_at, SEEK_SET) > 0)
		tw_write_all(writer->fd, record.data, record.len);
}

bool tw_writer_create_atomic(const char *path, const struct tw_setup *setup, FILE *notes,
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
	writer->setup = *setup;
	writer->setup.command = writer->setup.trigger = NULL;
	if (!writer->path)
		return tw_fail_memory(err);
	if (!tw_output_open(path, &writer->output, err))
		return false;
	writer->fd = fcntl(fileno(writer->output.stream), F_DUPFD_CLOEXEC, 0);
	if (writer->fd < 0)
		tw_writer_fail_errno(writer);
	tw_sudo_chown(writer->fd);
	writer->header = tw_encode_header(&writer->records, setup);
	writer->spare_at = writer->records.len;
	tw_encode_omission(&writer->records, (struct tw_omission){ 0 });
	tw_writer_flush(writer);
	if (!tw_writer_check(writer, err))
		return false;
	*out = tw_take(writer);
	return true;
}

bool tw_writer_publish(struct tw_writer *writer, struct tw_error *err)
{
	return !writer->output.stream || commit_keeping_old(writer, err);
}

bool tw_writer_create(const char *path, const struct tw_setup *setup, FILE *notes,
		      struct tw_writer **out, struct tw_error *err)
{
	tw_cleanup(tw_writer_destroy) struct tw_writer *writer = NULL;
	if (!tw_writer_create_atomic(path, setup, notes, &writer, err) ||
	    !commit_keeping_old(writer, err))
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
	tw_vec_free(&self->summary_pages[0]);
	tw_vec_free(&self->summary_pages[1]);
	tw_map_free(&self->queue_of_tid);
	tw_map_free(&self->listed_ids);
	free(self->path);
	free(self);
}

uint64_t tw_writer_size(const struct tw_writer *writer)
{
	return writer->written + writer->records.len + writer->pending_bytes;
}

uint64_t tw_writer_final_size(const struct tw_writer *writer)
{
	// The feature sections but for the build-ids, the description there of each sampled event,
	// and the headers of each queue's last record.
	enum { FEATURE_BYTES = 1280, EVENT_BYTES = 256, RECORD_BYTES = 256 };
	return tw_writer_size(writer) + writer->build_ids.len + FEATURE_BYTES +
	       (uint64_t)writer->setup.sampling.count * EVENT_BYTES +
	       writer->waiting.len * RECORD_BYTES;
}

bool tw_writer_end_snapshot(struct tw_writer *writer, const struct tw_snapshot *snapshot,
			    struct tw_error *err)
{
	tw_writer_write_pending_trace(writer);
	tw_writer_write_omissions(writer);
	struct tw_stamp stamp = { snapshot->pid, snapshot->tid, snapshot->time };
	size_t start = tw_encode_begin_private(&writer->records, stamp, TW_PRIVATE_SNAPSHOT);
	tw_snapshot_encode(&writer->records, snapshot);
	tw_encode_end_private(&writer->records, start);
	tw_writer_flush(writer);
	// A device such as /dev/null cannot be synced.
	if (!writer->output.stream && fdatasync(writer->fd) && errno != EINVAL)
		tw_writer_fail_errno(writer);
	return tw_writer_check(writer, err);
}

bool tw_writer_finish(struct tw_writer *writer, struct tw_error *err)
{
	tw_writer_write_pending_trace(writer);
	tw_writer_write_omissions(writer);
	note_omissions(writer);
	tw_writer_flush(writer);
	tw_encode_features(&writer->records, &writer->setup, &writer->build_ids, writer->written,
			   &writer->header);
	tw_writer_flush(writer);
	if (!writer->failure.code && pwrite(writer->fd, &writer->header, sizeof(writer->header),
					    0) != sizeof(writer->header))
		tw_writer_fail_errno(writer);
	if (writer->failure.code)
		record_failure(writer);
	if (close(writer->fd))
		tw_writer_fail_errno(writer);
	writer->fd = -1;
	return tw_writer_check(writer, err) && tw_writer_publish(writer, err);
}
