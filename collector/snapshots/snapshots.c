#include "collector/snapshots/snapshots.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "collector/host/clock.h"
#include "collector/ptrace/procfs.h"
#include "collector/sources/source.h"

#include <string.h>

// How much history of exited threads is kept, newest first: at most this many threads, and this
// many ring buffers' worth. It is trimmed when it has doubled.
#define BACKLOG_THREADS 512ul
#define BACKLOG_RINGS 16
#define SHORTEST_TIMED_NS 10000000
#define TYPICAL_CALLS 1000
#define TYPICAL_WAIT_NS 1000000000

static bool is_hit(enum tw_reason reason)
{
	return reason == TW_REASON_TRIGGER || reason == TW_REASON_ENTRY ||
	       reason == TW_REASON_REGION || reason == TW_REASON_SLOW || reason == TW_REASON_MARKER;
}

static uint64_t slowest_kept(const struct tw_record_options *options)
{
	return options->max_snapshots ? TW_MIN(options->max_snapshots, options->slowest)
				      : options->slowest;
}

// By default a trigger ends the recording after one hit; other snapshots do not count.
static bool has_enough(const struct tw_session *session, uint64_t taken, uint64_t hits)
{
	const struct tw_record_options *options = session->options;
	if (options->slowest)
		return false;
	if (options->max_snapshots)
		return taken >= options->max_snapshots;
	return hits && !session->by_region && !options->every.value;
}

void tw_snapshots_set_threshold(struct tw_snapshots *snapshots, uint64_t threshold)
{
	tw_vec_each(each, &snapshots->session->recorders)
		if ((*each)->timer && (*each)->timer->set_threshold)
			(*each)->timer->set_threshold(*each, threshold);
}

static uint64_t calls_timed(const struct tw_session *session)
{
	uint64_t calls = 0;
	tw_vec_each(each, &session->recorders)
		calls += (*each)->timer ? (*each)->timer->calls_timed(*each) : 0;
	return calls;
}

static bool in_call(const struct tw_session *session, struct tw_task *task)
{
	tw_vec_each(each, &session->recorders)
		if ((*each)->timer && (*each)->timer->in_call(*each, task))
			return true;
	return false;
}

static bool save(struct tw_session *session, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	if (!task->exited)
		tw_procfs_name(task->tid, task->name);
	task->kept_since = 0;
	if (!session->source->history->save(session->source, task, capture, err))
		return false;
	bool has_trace = session->stream || tw_capture_find(capture, task);
	tw_vec_each(ticks, &task->holds) {
		struct tw_hold hold = { task->tid, tw_session_time(session, ticks->start),
					tw_session_time(session, ticks->end) };
		if (has_trace && session->caps->has_time && hold.end > task->kept_since)
			tw_capture_hold(capture, task, &hold);
	}
	task->holds.len = 0;
	return true;
}

static bool save_and_seal(struct tw_snapshots *snapshots, struct tw_task *task,
			  struct tw_capture *capture, struct tw_error *err)
{
	if (tw_capture_find(&snapshots->backlog, task))
		tw_capture_move(&snapshots->backlog, task, capture);
	bool saved = save(snapshots->session, task, capture, err);
	tw_capture_seal(capture, task, 0);
	return saved;
}

bool tw_snapshots_save_exited(struct tw_snapshots *snapshots, struct tw_task *task,
			      struct tw_error *err)
{
	struct tw_capture *backlog = &snapshots->backlog;
	bool saved = save(snapshots->session, task, backlog, err);
	tw_capture_seal(backlog, task,
			task->tid == task->process->pid ? 0 : tw_session_now(snapshots->session));
	return saved;
}

void tw_snapshots_trim_backlog(struct tw_snapshots *snapshots)
{
	struct tw_capture *backlog = &snapshots->backlog;
	uint64_t room = BACKLOG_RINGS * snapshots->session->setup.buffer_bytes;
	bool too_large = backlog->bytes > 2 * room || backlog->parts.len > 2 * BACKLOG_THREADS;
	if (room && too_large && !snapshots->session->stream)
		tw_capture_trim(backlog, room, BACKLOG_THREADS);
}

bool tw_snapshots_discard(struct tw_snapshots *snapshots, struct tw_task *task,
			  struct tw_error *err)
{
	tw_cleanup(tw_capture_free) struct tw_capture capture = { 0 };
	return save_and_seal(snapshots, task, &capture, err);
}

// Breakpoints add microseconds, so a short call that they timed is better measured in its trace, if
// that holds its start.
static void drop_rough_duration(const struct tw_session *session, const struct tw_task *task,
				uint64_t began, struct tw_snapshot *info)
{
	if (session->caps->has_time && info->reason != TW_REASON_SLOW &&
	    info->duration < SHORTEST_TIMED_NS && task->kept_since <= began)
		info->duration = 0;
}

static void note_short_buffer(struct tw_snapshots *snapshots, const struct tw_task *task,
			      uint64_t began, uint64_t end)
{
	if (!began || task->kept_since <= began || snapshots->noted_buffer)
		return;
	snapshots->noted_buffer = true;
	uint64_t kept = end > task->kept_since ? end - task->kept_since : 1;
	double needed = 1.25 * (double)task->ring_bytes * (double)(end - began) / (double)kept;
	uint64_t kib = 1;
	while ((double)kib * 1024 < needed && kib < 1ull << 40)
		kib *= 2;
	tw_note(snapshots->session->notes,
		"the call was longer than the history (%s), so its start is cut off; --buffer %lu%c should hold it",
		tw_show_size(task->ring_bytes).text, kib >= 1024 ? kib / 1024 : kib,
		kib >= 1024 ? 'M' : 'K');
}

// Under --slowest N, drops the fastest call if there are more than N. Once there are N, raises the
// threshold to the fastest of them.
static void keep_slowest(struct tw_snapshots *snapshots)
{
	for (;;) {
		struct tw_pending_snapshot *fastest = NULL;
		uint64_t count = 0;
		tw_vec_each(taken, &snapshots->pending) {
			if (taken->info.reason != TW_REASON_SLOW)
				continue;
			count++;
			if (!fastest || taken->info.duration <= fastest->info.duration)
				fastest = taken;
		}
		if (!fastest || count < slowest_kept(snapshots->session->options))
			return;
		if (count == slowest_kept(snapshots->session->options)) {
			snapshots->min_duration = fastest->info.duration + 1;
			tw_snapshots_set_threshold(snapshots, fastest->info.duration);
			return;
		}
		tw_capture_free(&fastest->capture);
		memmove(fastest, fastest + 1,
			(tw_vec_last(&snapshots->pending) - fastest) * sizeof(*fastest));
		snapshots->pending.len--;
	}
}

static void await_typical(struct tw_snapshots *snapshots)
{
	snapshots->wants_typical = true;
	snapshots->typical_calls = calls_timed(snapshots->session) + TYPICAL_CALLS;
	snapshots->typical_deadline = tw_clock_ns(CLOCK_REALTIME) + TYPICAL_WAIT_NS;
	tw_snapshots_set_threshold(snapshots, UINT64_MAX);
}

static bool keep(struct tw_snapshots *snapshots, struct tw_pending_snapshot *taken,
		 struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	uint64_t late = session->caps->has_time ? tw_session_now(session) - taken->info.time : 0;
	taken->info.wall_ns = tw_clock_ns(CLOCK_REALTIME) - late;
	if (!tw_vec_push(&snapshots->pending, *taken))
		return tw_fail_memory(err);
	taken->capture = (struct tw_capture){ 0 };
	snapshots->taken++;
	snapshots->hits += is_hit(taken->info.reason);
	if (session->options->slowest)
		keep_slowest(snapshots);
	if (!has_enough(session, snapshots->taken, snapshots->hits))
		return true;
	if (tw_times_every_call(session->options) && snapshots->hits && !session->ending)
		await_typical(snapshots);
	else
		tw_session_end(session, TW_REASON_UNKNOWN, 0, 0);
	return true;
}

static bool scan_processes(struct tw_snapshots *snapshots, struct tw_error *err)
{
	tw_cleanup(tw_map_free) struct tw_map seen = { 0 };
	tw_vec_each(each, &snapshots->session->tracee.tasks) {
		struct tw_process *process = (*each)->process;
		if (!process->begun || tw_map_find(&seen, process->pid))
			continue;
		if (!tw_map_set(&seen, process->pid, 1))
			return tw_fail_memory(err);
		if (!tw_modules_refresh(snapshots->modules, process, (*each)->tid, err))
			return false;
	}
	return true;
}

typedef TW_VEC(struct tw_task *) task_list;

// A thread that is inside a call of the trigger keeps its history for that call's own snapshot.
static bool choose_threads(struct tw_snapshots *snapshots, const struct tw_snapshot *info,
			   task_list *out)
{
	struct tw_session *session = snapshots->session;
	bool defer_calls = is_hit(info->reason) && !session->stream &&
			   !has_enough(session, snapshots->taken + 1, snapshots->hits + 1);
	struct tw_task *firing = tw_tracee_task(&session->tracee, info->tid);
	if (firing && firing->begun && !tw_vec_push(out, firing))
		return false;
	tw_vec_each(each, &session->tracee.tasks) {
		struct tw_task *task = *each;
		bool deferred = defer_calls && task->begun && in_call(session, task);
		if (task != firing && task->begun && !task->paused && !deferred &&
		    !tw_vec_push(out, task))
			return false;
	}
	return true;
}

// Pauses all before it copies any, the firing thread first, so that they end at nearly one time.
static bool copy_rings(struct tw_snapshots *snapshots, const task_list *tasks,
		       struct tw_capture *capture, struct tw_error *err)
{
	struct tw_recorder *source = snapshots->session->source;
	tw_vec_each(task, tasks)
		if (source->history->in_hardware && !(*task)->paused)
			source->history->pause(source, *task);
	tw_vec_each(task, tasks)
		if (!save_and_seal(snapshots, *task, capture, err))
			return false;
	tw_vec_each(task, tasks)
		if (source->history->in_hardware && !(*task)->paused)
			source->history->resume(source, *task);
	return true;
}

static void free_taken(struct tw_pending_snapshot *taken)
{
	tw_capture_free(&taken->capture);
}

bool tw_snapshots_take(struct tw_snapshots *snapshots, struct tw_snapshot info, uint64_t began,
		       struct tw_error *err)
{
	tw_cleanup(free_taken) struct tw_pending_snapshot taken = { .info = info };
	tw_cleanup(tw_vec_free) task_list tasks = { 0 };
	if (!choose_threads(snapshots, &info, &tasks))
		return tw_fail_memory(err);
	tw_capture_move(&snapshots->backlog, NULL, &taken.capture);
	if (!copy_rings(snapshots, &tasks, &taken.capture, err) || !scan_processes(snapshots, err))
		return false;
	if (began && tasks.len) {
		note_short_buffer(snapshots, tasks.items[0], began, info.time);
		drop_rough_duration(snapshots->session, tasks.items[0], began, &taken.info);
	}
	bool may_be_empty = !snapshots->session->by_region && info.reason != TW_REASON_TYPICAL;
	return (!taken.capture.parts.len && !may_be_empty) || keep(snapshots, &taken, err);
}

bool tw_snapshots_take_region(struct tw_snapshots *snapshots, struct tw_task *task,
			      struct tw_snapshot info, uint64_t began, struct tw_error *err)
{
	tw_cleanup(free_taken) struct tw_pending_snapshot taken = { .info = info };
	if (!save_and_seal(snapshots, task, &taken.capture, err))
		return false;
	note_short_buffer(snapshots, task, began, info.time);
	drop_rough_duration(snapshots->session, task, began, &taken.info);
	return (task->exited ||
		tw_modules_refresh(snapshots->modules, task->process, task->tid, err)) &&
	       keep(snapshots, &taken, err);
}

bool tw_snapshots_take_last(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	struct tw_snapshot info = session->last;
	info.time = tw_session_now(session);
	if (info.reason == TW_REASON_UNKNOWN)
		return true;
	const struct tw_record_options *options = session->options;
	bool continuous = options->full || options->every.value || session->by_region;
	if (info.reason != TW_REASON_CRASH && snapshots->hits && !continuous) {
		if (!tw_times_every_call(options))
			return true;
		info = (struct tw_snapshot){ .reason = TW_REASON_TYPICAL, .time = info.time };
	}
	if (info.reason == TW_REASON_EXIT && options->full)
		info.reason = TW_REASON_FULL;
	return tw_snapshots_take(snapshots, info, 0, err);
}

static uint64_t max_size(const struct tw_record_options *options)
{
	return options->max_size ? options->max_size : TW_DEFAULT_MAX_SIZE;
}

static void end_at_size(struct tw_snapshots *snapshots, enum tw_reason reason)
{
	if (!snapshots->noted_size)
		tw_note(snapshots->session->notes, "recording stops: --max-size (%s) is reached",
			tw_show_size(max_size(snapshots->session->options)).text);
	tw_writer_omit(snapshots->session->writer, TW_OMITTED_REST, TW_CAUSE_MAX_SIZE,
		       !snapshots->session->ending);
	snapshots->noted_size = true;
	tw_session_end(snapshots->session, reason, 0, 0);
}

static bool write_one(struct tw_snapshots *snapshots, struct tw_pending_snapshot *taken,
		      struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	struct tw_writer *writer = session->writer;
	// The first snapshot is always written, and so is the end of a recording with no ring
	// buffer.
	if (snapshots->written && session->setup.buffer_bytes && !session->stream &&
	    tw_writer_size(writer) + taken->capture.bytes > max_size(session->options)) {
		end_at_size(snapshots, TW_REASON_UNKNOWN);
		tw_writer_omit(writer, TW_OMITTED_SNAPSHOTS, TW_CAUSE_MAX_SIZE, 1);
		return true;
	}
	if (!tw_capture_write(&taken->capture, &snapshots->file, err) ||
	    !tw_writer_end_snapshot(writer, &taken->info, err))
		return false;
	snapshots->written++;
	return true;
}

// What the file has nearly too many of, or null. The reader refuses a file past these limits, so
// this leaves room for the last snapshot.
static const char *nearly_at_limit(const struct tw_snapshots *snapshots)
{
	if (snapshots->written >= TW_MAX_SNAPSHOTS - 1)
		return "snapshots";
	if (snapshots->modules->written >= TW_MAX_MAPPINGS * 9 / 10)
		return "mappings";
	size_t threads = snapshots->file.named.len + snapshots->backlog.parts.len;
	return threads + snapshots->forks >= TW_MAX_THREADS * 9 / 10 ? "threads" : NULL;
}

static void check_limits(struct tw_snapshots *snapshots)
{
	struct tw_session *session = snapshots->session;
	uint64_t size = tw_writer_size(session->writer);
	if (!session->setup.buffer_bytes)
		size += session->unsaved_bytes + snapshots->backlog.bytes;
	if (size >= max_size(session->options) && !session->ending)
		end_at_size(snapshots,
			    session->setup.buffer_bytes ? TW_REASON_UNKNOWN : TW_REASON_FULL);
	if (!session->ending && nearly_at_limit(snapshots)) {
		tw_note(session->notes, "recording stops: a file holds no more %s",
			nearly_at_limit(snapshots));
		tw_writer_omit(session->writer, TW_OMITTED_REST, TW_CAUSE_FORMAT_LIMIT, 1);
		tw_session_end(session, TW_REASON_FULL, 0, 0);
	}
	if (snapshots->wants_typical &&
	    (calls_timed(session) >= snapshots->typical_calls ||
	     tw_clock_ns(CLOCK_REALTIME) >= snapshots->typical_deadline))
		tw_session_end(session, TW_REASON_TYPICAL, 0, 0);
}

bool tw_snapshots_write(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	bool written = true;
	if (!session->options->slowest || session->ending) {
		tw_vec_each(taken, &snapshots->pending) {
			written = written && write_one(snapshots, taken, err);
			free_taken(taken);
		}
		snapshots->pending.len = 0;
	}
	// Regions of several threads overlap, so each waits in memory until it is whole.
	if (written && session->stream && !session->by_region && !session->ending)
		written = tw_capture_write(session->stream, &snapshots->file, err);
	check_limits(snapshots);
	return written;
}

void tw_snapshots_free(struct tw_snapshots *snapshots)
{
	tw_vec_each(taken, &snapshots->pending)
		free_taken(taken);
	tw_vec_free(&snapshots->pending);
	tw_capture_free(&snapshots->backlog);
	tw_map_free(&snapshots->file.named);
}
