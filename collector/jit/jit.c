#include "collector/jit/jit.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "collector/host/clock.h"
#include "collector/jit/log_file.h"
#include "collector/jit/log_times.h"
#include "collector/ptrace/seen_code.h"
#include "collector/sources/source.h"
#include "image/address_space/space.h"
#include "recording/format/jit_logs.h"

// Where no stop tells of new code, the files are read this often. They are looked for at doubling
// intervals, since that reads the process's mappings.
#define POLL_MS 20
#define LONGEST_SEARCH_INTERVAL_NS (10000 * TW_MS)
// Instructions that wait for a process to name its code. The JVM can do that as it exits.
#define MAX_WAITING_BYTES (64 << 20)

struct jit_recorder {
	struct tw_recorder recorder;
	struct tw_session *session;
	struct tw_log_times times;
	uint64_t began_wall_ns, records;
	struct tw_buffer name, bytes; // of the function at hand
	bool finished;
};

struct tw_jit_process {
	struct tw_jit_log dump_file, map_file;
	struct tw_jitdump dump;
	bool has_names;           // it or its parent has one of the files
	struct tw_buffer records; // not written yet
	uint64_t record_count;
	struct tw_seen_code seen;
	uint64_t next_address;   // after the code that was seen last
	struct tw_space *named;  // the addresses that have had a name
	uint64_t began, updated; // perf times
	uint64_t search_due, search_interval;
};

static struct jit_recorder *recorder_of(const struct tw_session *session)
{
	return (struct jit_recorder *)session->jit;
}

static bool flush(struct tw_session *session, struct tw_process *process, struct tw_error *err)
{
	struct tw_jit_process *jit = process->jit;
	if (jit->records.failed)
		return tw_fail_memory(err);
	if (!jit->records.len || (!jit->has_names && jit->records.len < MAX_WAITING_BYTES))
		return true;
	jit->has_names = true;
	// The reader refuses more pieces than its limit, and one record can make several.
	bool too_many =
		(recorder_of(session)->records += jit->record_count) > TW_MAX_CODE_VERSIONS / 2;
	if (too_many || jit->records.len > tw_session_room(session))
		tw_session_end_early(session, too_many ? TW_CAUSE_FORMAT_LIMIT : TW_CAUSE_MAX_SIZE,
				     TW_REASON_FULL);
	else
		tw_writer_blob(session->writer,
			       (struct tw_stamp){ process->pid, 0, tw_session_now(session) },
			       TW_BLOB_CODE, jit->records.data, jit->records.len);
	jit->records.len = jit->record_count = 0;
	return true;
}

static bool add_record(struct tw_session *session, struct tw_process *process,
		       const struct tw_code_record *record, struct tw_error *err)
{
	struct tw_jit_process *jit = process->jit;
	if (!jit->records.len)
		tw_buffer_add(&jit->records, TW_JIT_IMAGE, sizeof(TW_JIT_IMAGE));
	tw_code_record_encode(&jit->records, record);
	jit->record_count++;
	// A listener decodes the trace as it comes.
	return (jit->records.len < TW_BLOB_IN_PLACE / 2 && !session->listener) ||
	       flush(session, process, err);
}

// V8 also lists the functions that are compiled into it.
static bool is_in_file(const struct tw_process *process, uint64_t address)
{
	const struct tw_module *module = tw_process_module_at(process, address);
	return module && module->image;
}

static bool add_function(struct tw_session *session, struct tw_process *process,
			 struct tw_code_record *record, struct tw_error *err)
{
	struct tw_jit_process *jit = process->jit;
	struct tw_mapping range = { .start = record->address, record->address + record->size };
	record->time = TW_MAX(record->time, jit->began);
	process->code_changes++;
	tw_seen_code_forget(&jit->seen, range.start, range.end);
	return tw_space_map_code(jit->named, 0, &range, false, err) &&
	       add_record(session, process, record, err);
}

static bool read_dump(struct tw_session *session, struct tw_process *process, struct tw_error *err)
{
	struct tw_jit_process *jit = process->jit;
	struct tw_jit_log *log = &jit->dump_file;
	struct tw_log_times *times = &recorder_of(session)->times;
	while (!jit->dump.fault && log->unread.len <= TW_MAX_JIT_RECORD_BYTES &&
	       tw_jit_log_read(log)) {
		if (!tw_log_times_update(times))
			return tw_fail_memory(err);
		struct tw_cursor in = tw_cursor_over(log->unread.data, log->unread.len);
		for (struct tw_code_record record; tw_jitdump_next(&jit->dump, &in, &record);) {
			record.time = tw_log_times_convert(times, session, record.time,
							   jit->dump.has_tsc);
			if (!is_in_file(process, record.address) &&
			    !add_function(session, process, &record, err))
				return false;
		}
		tw_jit_log_consume(log, &in);
		if (jit->dump.fault)
			tw_note(session->notes, "%s %s, so the rest of it is not used", log->path,
				jit->dump.fault);
	}
	// What is not whole yet is read again: a writer may be filling room that it has reserved.
	log->offset -= log->unread.len;
	log->unread.len = 0;
	return true;
}

static bool was_named(const struct tw_jit_process *jit, const struct tw_code_record *record)
{
	const struct tw_mapping *old =
		tw_view_code_from(tw_space_view(jit->named, 0, NULL), record->address);
	return old && old->start < record->address + record->size;
}

// A line has no time. The first name for an address holds from the start, and a later one from when
// it was written: now if the writer stops for that, or else some time since the last update.
static bool add_line(struct tw_session *session, struct tw_process *process,
		     struct tw_code_record *record, struct tw_error *err)
{
	const struct tw_jit_process *jit = process->jit;
	struct tw_error ignored;
	uint8_t *bytes = tw_buffer_room(&recorder_of(session)->bytes, record->size);
	if (!bytes)
		return tw_fail_memory(err);
	if (is_in_file(process, record->address) ||
	    !tw_tracee_read(process, record->address, bytes, record->size, &ignored))
		return true;
	record->bytes = bytes;
	if (was_named(jit, record))
		record->time = session->caps->has_time ? jit->updated : tw_session_now(session);
	return add_function(session, process, record, err);
}

static bool read_map(struct tw_session *session, struct tw_process *process, struct tw_error *err)
{
	struct tw_jit_log *log = &process->jit->map_file;
	tw_jit_log_rewind_if_rewritten(log);
	// A jitdump says the same, and when.
	while (!process->jit->dump.has_header && log->unread.len <= TW_MAX_JIT_RECORD_BYTES &&
	       tw_jit_log_read(log)) {
		struct tw_cursor in = tw_cursor_over(log->unread.data, log->unread.len);
		struct tw_code_record record;
		while (tw_perf_map_next(&in, &recorder_of(session)->name, &record))
			if (!add_line(session, process, &record, err))
				return false;
		tw_jit_log_consume(log, &in);
	}
	return true;
}

static bool has_generated_code(const struct tw_process *process, const struct tw_maps *maps)
{
	tw_vec_each(area, &maps->areas)
		if (area->executable && *area->name != '[' && !is_in_file(process, area->start) &&
		    !strstr(area->name, TW_TRANSLATION_MEMFD))
			return true;
	return false;
}

bool tw_jit_update(struct tw_session *session, struct tw_process *process, int32_t tid,
		   const struct tw_maps *maps, struct tw_error *err)
{
	struct tw_jit_process *jit = process->jit;
	if (!jit)
		return true;
	if (maps)
		tw_jit_log_find_dump(&jit->dump_file, tid, maps);
	if (maps && (jit->records.len || has_generated_code(process, maps)))
		tw_jit_log_find_map(&jit->map_file, process->pid, tid);
	jit->has_names |= jit->dump_file.path || jit->map_file.path;
	bool ok = read_dump(session, process, err) && read_map(session, process, err) &&
		  flush(session, process, err);
	jit->updated = tw_session_now(session);
	return ok;
}

bool tw_jit_logged(struct tw_session *session, struct tw_process *process, int32_t tid,
		   struct tw_error *err)
{
	if (process->jit)
		tw_jit_log_find_map(&process->jit->map_file, process->pid, tid);
	return tw_jit_update(session, process, tid, NULL, err);
}

static bool running(struct tw_recorder *self, struct tw_process *process,
		    const struct tw_running_code *code, struct tw_error *err)
{
	struct tw_session *session = ((struct jit_recorder *)self)->session;
	struct tw_jit_process *jit = process->jit;
	if (!jit || is_in_file(process, code->address))
		return true;
	bool is_known = tw_seen_code_compare(&jit->seen, code->address, code->bytes, code->len) ==
			TW_SEEN_SAME;
	// A function may begin as the one that it replaces did, and its record may come much later.
	bool may_be_new =
		jit->dump_file.path && !code->is_block && code->address != jit->next_address;
	jit->next_address = code->address + code->len;
	if (!is_known || may_be_new) {
		process->code_changes++;
		if (!tw_log_times_mark(&recorder_of(session)->times, session, code->clock))
			return tw_fail_memory(err);
	}
	// A block that was translated ahead may have been data, and have ended in mid-instruction.
	// So the reader needs the bounds of each block, even if it has the bytes.
	if (is_known && !code->is_block)
		return true;
	struct tw_code_record record = { TW_CODE_WRITTEN, tw_session_now(session), code->address,
					 code->len, .bytes = code->bytes };
	return (tw_seen_code_store(&jit->seen, code->address, code->bytes, code->len) ||
		tw_fail_memory(err)) &&
	       add_record(session, process, &record, err);
}

static bool process_begin(struct tw_recorder *self, struct tw_task *task, struct tw_process *parent,
			  struct tw_error *err)
{
	(void)self;
	struct tw_jit_process *jit = task->process->jit = calloc(1, sizeof(*jit));
	if (!jit)
		return tw_fail_memory(err);
	jit->began = jit->updated = task->born;
	jit->search_interval = POLL_MS * TW_MS;
	const struct tw_jit_process *inherited = parent ? parent->jit : NULL;
	jit->has_names = inherited && inherited->has_names;
	return tw_space_create(&jit->named, err) &&
	       (!inherited || tw_space_fork(jit->named, 0, inherited->named, err));
}

static void process_end(struct tw_recorder *self, struct tw_process *process)
{
	struct jit_recorder *recorder = (struct jit_recorder *)self;
	struct tw_jit_process *jit = process->jit;
	struct tw_error err;
	if (!jit)
		return;
	if (!recorder->finished && jit->named) {
		if (self->period_ms)
			tw_jit_log_guess_dump(&jit->dump_file, process->pid,
					      recorder->began_wall_ns);
		if (!tw_jit_update(recorder->session, process, process->pid, NULL, &err))
			tw_note(recorder->session->notes, "some JIT code is not kept: %s",
				err.cause);
	}
	tw_jit_log_close(&jit->dump_file);
	tw_jit_log_close(&jit->map_file);
	tw_buffer_free(&jit->records);
	tw_seen_code_free(&jit->seen);
	tw_space_destroy(&jit->named);
	free(jit);
	process->jit = NULL;
}

static bool search_is_due(struct tw_jit_process *jit, uint64_t now)
{
	if (jit->dump_file.path || jit->map_file.path || now < jit->search_due)
		return false;
	jit->search_due = now + jit->search_interval;
	jit->search_interval = TW_MIN(2 * jit->search_interval, LONGEST_SEARCH_INTERVAL_NS);
	return true;
}

static bool update_all(struct tw_recorder *self, struct tw_error *err)
{
	struct tw_session *session = ((struct jit_recorder *)self)->session;
	uint64_t now = tw_clock_ns(CLOCK_MONOTONIC);
	tw_vec_each(each, &session->tracee.processes) {
		struct tw_process *process = *each;
		tw_cleanup(tw_maps_free) struct tw_maps maps = { 0 };
		bool searches = process->jit && search_is_due(process->jit, now) &&
				tw_maps_read(process->pid, &maps);
		if (!tw_jit_update(session, process, process->pid, searches ? &maps : NULL, err))
			return false;
	}
	return true;
}

static bool finish(struct tw_recorder *self, struct tw_error *err)
{
	((struct jit_recorder *)self)->finished = true;
	return update_all(self, err);
}

static void destroy(struct tw_recorder *self)
{
	struct jit_recorder *recorder = (struct jit_recorder *)self;
	tw_log_times_free(&recorder->times);
	tw_buffer_free(&recorder->name);
	tw_buffer_free(&recorder->bytes);
	free(recorder);
}

bool tw_jit_open(struct tw_session *session, struct tw_error *err)
{
	static const struct tw_follow_ops follow_ops = { .process_begin = process_begin,
							 .running = running,
							 .process_end = process_end };
	if (!session->caps->has_branches)
		return true;
	struct jit_recorder *recorder = malloc(sizeof(*recorder));
	if (!recorder)
		return tw_fail_memory(err);
	*recorder = (struct jit_recorder){
		.recorder = { .follow = &follow_ops,
			      .poll = update_all,
			      .fd = -1,
			      .period_ms = session->source->history->stepped ? 0 : POLL_MS,
			      .finish = finish,
			      .destroy = destroy },
		.session = session,
		.began_wall_ns = tw_clock_ns(CLOCK_REALTIME),
	};
	session->jit = &recorder->recorder;
	tw_session_add_recorder(session, session->jit);
	return tw_log_times_update(&recorder->times) || tw_fail_memory(err);
}
