/* summary.c: saves a summary over the one before the last. */
#include "recording/writer/writer.h"

#include "base/cleanup.h"
#include "recording/format/summary_page.h"
#include "recording/writer/state.h"

static void encode_page(struct tw_buffer *out, uint64_t time, const struct tw_summary_page *page)
{
	size_t start =
		tw_encode_begin_private(out, (struct tw_stamp){ .time = time }, TW_PRIVATE_BLOB);
	tw_buffer_le(out, TW_BLOB_SUMMARY, 4);
	tw_buffer_le(out, false, 4); // no blob continues it
	tw_buffer_add(out, page, sizeof(*page));
	tw_encode_end_private(out, start);
}

// Overwrites a page of a set, or appends one to the file if the set has too few.
static void write_page(struct tw_writer *writer, tw_page_offsets *set, size_t index,
		       const struct tw_buffer *record)
{
	if (record->failed || (index == set->len && !tw_vec_push(set, 0))) {
		tw_writer_fail_memory(writer);
	} else if (!set->items[index]) {
		set->items[index] = writer->written;
		tw_writer_write(writer, record->data, record->len);
	} else if (pwrite(writer->fd, record->data, record->len, (off_t)set->items[index]) !=
		   (ssize_t)record->len) {
		tw_writer_fail_errno(writer);
	}
}

bool tw_writer_summary(struct tw_writer *writer, uint64_t time, const struct tw_buffer *summary,
		       struct tw_error *err)
{
	// It names images and probes that earlier records describe.
	tw_writer_write_omissions(writer);
	tw_writer_flush(writer);
	uint64_t generation = ++writer->summaries;
	struct tw_cursor rest = tw_cursor_over(summary->data, summary->len);
	tw_cleanup(tw_buffer_free) struct tw_buffer record = { 0 };
	for (uint32_t index = 0; tw_cursor_left(&rest) && !writer->failure.code; index++) {
		struct tw_summary_page page = { .index = index,
						.generation = generation,
						.len = summary->len };
		tw_cursor_read(&rest, page.bytes,
			       TW_MIN(tw_cursor_left(&rest), sizeof(page.bytes)));
		page.crc = tw_summary_page_crc(&page);
		record.len = 0;
		encode_page(&record, time, &page);
		write_page(writer, &writer->summary_pages[generation % 2], index, &record);
	}
	return tw_writer_check(writer, err);
}
