/* sideband.c: writes the records other than trace: threads, mappings, clock readings and blobs. */
#include "recording/writer/writer.h"

#include "base/cleanup.h"
#include "recording/cache/cache.h"
#include "recording/format/code.h"
#include "recording/writer/state.h"

#include <sys/mman.h>

static void notify_listener(struct tw_writer *writer, struct tw_live_record record)
{
	struct tw_error why;
	if (!writer->listener || writer->listener->receive(writer->listener, &record, &why) ||
	    writer->failure.code)
		return;
	writer->failure = why;
	writer->failure_cause = why.code == TW_NO_MEMORY ? TW_CAUSE_MEMORY : TW_CAUSE_ERROR;
}

void tw_writer_listen(struct tw_writer *writer, struct tw_listener *listener, uint64_t time)
{
	writer->listener = listener;
	notify_listener(writer, (struct tw_live_record){
					TW_LIVE_SETUP, { .time = time }, .setup = &writer->setup });
}

static void end_sideband(struct tw_writer *writer, size_t start, struct tw_stamp stamp)
{
	tw_encode_end_sample_id(&writer->records, start, stamp, TW_ID_SIDEBAND);
	tw_writer_flush_if_due(writer);
}

void tw_writer_comm(struct tw_writer *writer, struct tw_stamp stamp, const char *name, bool exec)
{
	size_t start = tw_encode_begin_thread(&writer->records, PERF_RECORD_COMM,
					      exec ? PERF_RECORD_MISC_COMM_EXEC : 0, stamp);
	tw_encode_name(&writer->records, name);
	end_sideband(writer, start, stamp);
	if (exec)
		notify_listener(writer,
				(struct tw_live_record){ .kind = TW_LIVE_EXEC, .stamp = stamp });
}

static void list_build_id(struct tw_writer *writer, uint16_t cpumode, const char *name,
			  struct tw_build_id id)
{
	uint64_t *listed = tw_map_insert(&writer->listed_ids, tw_hash_bytes(id.bytes, id.len));
	if (!listed)
		tw_writer_fail_memory(writer);
	else if (!(*listed)++)
		tw_encode_build_id(&writer->build_ids, cpumode, name, id);
}

static void add_mmap(struct tw_writer *writer, uint16_t cpumode, struct tw_stamp stamp,
		     const struct tw_mmap *mmap)
{
	struct tw_buffer *out = &writer->records;
	struct tw_build_id id = { .len = mmap->build_id.len };
	memcpy(id.bytes, mmap->build_id.bytes, id.len);
	size_t start = tw_encode_begin(out, PERF_RECORD_MMAP2,
				       cpumode | (id.len ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0));
	tw_buffer_le(out, stamp.pid, 4);
	tw_buffer_le(out, stamp.tid, 4);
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
		list_build_id(writer, cpumode,
			      cpumode == PERF_RECORD_MISC_KERNEL ? TW_KERNEL_IMAGE : mmap->name,
			      id);
}

void tw_writer_mmap(struct tw_writer *writer, struct tw_stamp stamp, const struct tw_mmap *mmap)
{
	add_mmap(writer, PERF_RECORD_MISC_USER, stamp, mmap);
	notify_listener(writer, (struct tw_live_record){ TW_LIVE_MMAP, stamp, .mmap = mmap });
}

void tw_writer_kernel(struct tw_writer *writer, const struct tw_kept_kernel *kernel)
{
	// perf appends a symbol to the name, and gives that symbol's address as the offset.
	struct tw_mmap text = { .start = kernel->start,
				.size = kernel->end - kernel->start,
				.offset = kernel->start,
				.name = TW_KERNEL_IMAGE "_stext",
				.build_id = kernel->build_id };
	struct tw_stamp stamp = { .pid = TW_KERNEL_PID };
	add_mmap(writer, PERF_RECORD_MISC_KERNEL, stamp, &text);
	tw_writer_blob(writer, stamp, TW_BLOB_KCORE_ID, kernel->copy_id.bytes, kernel->copy_id.len);
}

void tw_writer_kernel_change(struct tw_writer *writer, uint64_t time, uint32_t type,
			     const void *body, size_t len)
{
	size_t start = tw_encode_begin(&writer->records, type, PERF_RECORD_MISC_KERNEL);
	tw_buffer_add(&writer->records, body, len);
	end_sideband(writer, start, (struct tw_stamp){ TW_KERNEL_PID, TW_KERNEL_PID, time });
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
	if (child.pid != ppid)
		notify_listener(writer,
				(struct tw_live_record){ TW_LIVE_FORK, child, .parent = ppid });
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

void tw_writer_hold(struct tw_writer *writer, const struct tw_hold *hold)
{
	// The tid goes in the body: in the sample, with no pid, it would give perf a wrong process.
	const uint64_t words[] = { hold->tid, hold->end };
	tw_writer_add_words(writer, (struct tw_stamp){ .time = hold->start }, TW_PRIVATE_HOLD,
			    words, 2);
}

void tw_writer_untraced(struct tw_writer *writer, struct tw_stamp stamp,
			enum tw_omission_cause cause)
{
	tw_writer_omit(writer, TW_OMITTED_THREADS, cause, 1);
	tw_writer_add_words(writer, stamp, TW_PRIVATE_UNTRACED, NULL, 0);
}

void tw_writer_clock(struct tw_writer *writer, uint64_t time, uint64_t wall_ns)
{
	tw_writer_add_words(writer, (struct tw_stamp){ .time = time }, TW_PRIVATE_CLOCK, &wall_ns,
			    1);
}

void tw_writer_blob(struct tw_writer *writer, struct tw_stamp stamp, enum tw_blob_kind kind,
		    const void *bytes, size_t len)
{
	struct tw_cursor rest = tw_cursor_over(bytes, len);
	do {
		size_t part = TW_MIN(tw_cursor_left(&rest), TW_BLOB_IN_PLACE);
		size_t start = tw_encode_begin_private(&writer->records, stamp, TW_PRIVATE_BLOB);
		tw_buffer_le(&writer->records, kind, 4);
		tw_buffer_le(&writer->records, part < tw_cursor_left(&rest), 4);
		tw_buffer_add(&writer->records, tw_cursor_take(&rest, part), part);
		tw_encode_end_private(&writer->records, start);
		tw_writer_flush_if_due(writer);
	} while (tw_cursor_left(&rest));
	if (!stamp.tid)
		notify_listener(writer, (struct tw_live_record){ TW_LIVE_BLOB, stamp, bytes, len,
								 .blob = kind });
}
