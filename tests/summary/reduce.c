/* reduce.c: `reduce IN OUT BYTES` passes a PT recording of one program to the reducer, so many
 * bytes at a time as if it were being made, and writes its summary. */
#include "base/cleanup.h"
#include "decoder/live/reducer.h"
#include "recording/reader/records.h"
#include "recording/writer/writer.h"

#include <linux/perf_event.h>

static bool copy_mapping(void *writer, struct tw_raw_record *record, struct tw_error *err)
{
	(void)err;
	struct tw_cursor body = record->body;
	struct tw_stamp stamp = { 0 };
	struct tw_mmap mmap = { 0 };
	if (record->type != PERF_RECORD_MMAP2)
		return true;
	stamp.pid = tw_cursor_le(&body, 4);
	stamp.tid = tw_cursor_le(&body, 4);
	mmap.start = tw_cursor_le(&body, 8);
	mmap.size = tw_cursor_le(&body, 8);
	mmap.offset = tw_cursor_le(&body, 8);
	mmap.build_id.len = tw_cursor_le(&body, 4);
	tw_cursor_read(&body, mmap.build_id.bytes, sizeof(mmap.build_id.bytes));
	tw_cursor_take(&body, 8); // protection and flags
	mmap.name = tw_cursor_string(&body);
	tw_writer_mmap(writer, stamp, &mmap);
	return true;
}

static bool pass_on(const struct tw_thread *thread, const struct tw_stream *stream, size_t step,
		    struct tw_listener *listener, struct tw_error *err)
{
	struct tw_live_record record = { .kind = TW_LIVE_SWITCH };
	tw_vec_each(change, &thread->switches) {
		record.stamp = (struct tw_stamp){ thread->pid, thread->tid, change->time };
		record.change.out = change->out;
		if (!listener->receive(listener, &record, err))
			return false;
	}
	record = (struct tw_live_record){ .kind = TW_LIVE_TRACE,
					  .stamp = { thread->pid, thread->tid, 0 } };
	tw_vec_each(piece, &stream->pieces)
		for (size_t at = 0; at < piece->len; at += step) {
			record.bytes = piece->data + at;
			record.len = TW_MIN(step, piece->len - at);
			record.trace.tsc = piece->tsc;
			record.trace.lost_before = piece->lost_before && !at;
			if (!listener->receive(listener, &record, err))
				return false;
		}
	return true;
}

static bool reduce(const char *from, const char *to, size_t step, struct tw_error *err)
{
	tw_cleanup(tw_recording_close) struct tw_recording *in = NULL;
	tw_cleanup(tw_reducer_destroy) struct tw_reducer *reducer = NULL;
	tw_cleanup(tw_writer_destroy) struct tw_writer *writer = NULL;
	if (!tw_recording_open(from, &(struct tw_search){ 0 }, &in, err) ||
	    !tw_reducer_create(&reducer, err) ||
	    !tw_writer_create_atomic(to, &in->setup, stderr, &writer, err))
		return false;
	struct tw_listener *listener = tw_reducer_listener(reducer);
	tw_writer_listen(writer, listener, in->began);
	struct tw_record_scan scan = { .path = from,
				       .file = tw_cursor_over(in->file.data, in->file.len),
				       .visit = copy_mapping,
				       .context = writer };
	if (!tw_scan_records(&scan, err))
		return false;
	tw_vec_each(stream, &in->streams)
		if (!pass_on(tw_recording_thread(in, stream->tid), stream, step, listener, err))
			return false;
	struct tw_run_state run = { in->ended, in->threads.len, 0, TW_REASON_EXIT };
	tw_cleanup(tw_buffer_free) struct tw_buffer summary = { 0 };
	return listener->receive(listener, &(struct tw_live_record){ .kind = TW_LIVE_END }, err) &&
	       listener->summarize(listener, &run, &summary, err) &&
	       tw_writer_summary(writer, run.time, &summary, err) && tw_writer_finish(writer, err);
}

int main(int argc, char **argv)
{
	struct tw_error err;
	if (argc != 4)
		return 2;
	if (reduce(argv[1], argv[2], strtoul(argv[3], NULL, 10), &err))
		return 0;
	tw_error_print(stderr, &err);
	return 1;
}
