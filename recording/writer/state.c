#include "recording/writer/state.h"

#include <errno.h>

#define FLUSH_BYTES (256 << 10)

void tw_writer_fail_memory(struct tw_writer *writer)
{
	if (writer->failure.code)
		return;
	writer->failure_cause = TW_CAUSE_MEMORY;
	(void)tw_fail_memory(&writer->failure);
}

void tw_writer_fail_errno(struct tw_writer *writer)
{
	if (writer->failure.code)
		return;
	writer->failure_cause = tw_cause_of_errno(errno);
	tw_error_set_errno(&writer->failure, "cannot write %s", writer->path);
}

bool tw_writer_check(const struct tw_writer *writer, struct tw_error *err)
{
	if (writer->failure.code)
		*err = writer->failure;
	return !writer->failure.code;
}

void tw_writer_write(struct tw_writer *writer, const void *bytes, size_t len)
{
	if (!writer->failure.code && !tw_write_all(writer->fd, bytes, len))
		tw_writer_fail_errno(writer);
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

void tw_writer_add(struct tw_writer *writer, const void *bytes, size_t len)
{
	if (len < FLUSH_BYTES) {
		tw_buffer_add(&writer->records, bytes, len);
		tw_writer_flush_if_due(writer);
		return;
	}
	tw_writer_flush(writer);
	tw_writer_write(writer, bytes, len);
}

void tw_writer_add_words(struct tw_writer *writer, struct tw_stamp stamp, enum tw_private_kind kind,
			 const uint64_t *words, size_t count)
{
	size_t start = tw_encode_begin_private(&writer->records, stamp, kind);
	tw_buffer_add(&writer->records, words, count * sizeof(*words));
	tw_encode_end_private(&writer->records, start);
	tw_writer_flush_if_due(writer);
}

void tw_writer_write_omissions(struct tw_writer *writer)
{
	for (unsigned kind = 0; kind < TW_OMITTED_KINDS; kind++)
		for (unsigned cause = 0; cause < TW_CAUSES; cause++)
			if (writer->omitted[kind][cause])
				tw_encode_omission(
					&writer->records,
					(struct tw_omission){ kind, cause,
							      writer->omitted[kind][cause], 0 });
	memset(writer->omitted, 0, sizeof(writer->omitted));
}
