#include "collector/snapshots/snapshots.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "collector/host/clock.h"
#include "collector/ptrace/procfs.h"
#include "collector/sampler/sampler.h"
#include "collector/session/fit.h"
#include "collector/snapshots/live.h"

// While a trigger is awaited, the newest ended threads keep this many ring buffers' worth of
// history.
#define BACKLOG_RINGS 16
#define BACKLOG_THREADS (TW_MAX_THREADS * 6 / 10)
// A breakpoint adds microseconds or more, so a shorter call is better timed by its trace.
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

static bool save(struct tw_session *session, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	if (!task->exited)
		tw_procfs_name(task->tid, task->name);
	if (!session->listener) {
		task->kept_since = 0;
		if (!session->source->history->save(session->source, task, capture, err))
			return false;
	}
	bool has_trace = session->options->full || tw_capture_find(capture, task);
	tw_vec_each(ticks, &task->holds) {
		struct tw_hold hold = { task->tid, tw_session_time(session, ticks->start),
					tw_session_time(session, ticks->end) };
		if (has_trace && session->caps->has_time && hold.end > task->kept_since)
			tw_capture_hold(capture, task, &hold);
	}
	task->holds.len = 0;
	return !has_trace || tw_sampler_save(session, task, capture, err);
}

static bool save_and_seal(struct tw_snapshots *snapshots, struct tw_task *task,
			  struct tw_capture *capture, struct tw_error *err)
{
	if (snapshots->session->listener && !tw_live_drain(snapshots->session, task, err))
		return false;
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
	bool saved =
		(!snapshots->session->listener || tw_live_drain(snapshots->session, task, err)) &&
		save(snapshots->session, task, backlog, err);
	tw_capture_seal(backlog, task,
			task->tid == task->process->pid ? 0 : tw_session_now(snapshots->session));
	return saved;
}

static uint64_t bytes_of_live_threads(const struct tw_snapshots *snapshots)
{
	uint64_t bytes = 0;
	tw_vec_each(task, &snapshots->session->tracee.tasks) {
		const struct tw_capture_part *part = tw_capture_find(&snapshots->backlog, *task);
		bytes += part ? part->bytes : 0;
	}
	return bytes;
}

void tw_snapshots_trim_backlog(struct tw_snapshots *snapshots)
{
	struct tw_session *session = snapshots->session;
	struct tw_capture *backlog = &snapshots->backlog;
	if (!session->setup.buffer_bytes)
		return;
	uint64_t room = tw_session_room(session);
	uint64_t recent = BACKLOG_RINGS * session->setup.buffer_bytes;
	enum tw_omission_cause cause = TW_CAUSE_MAX_SIZE;
	if (session->listener)
		recent = bytes_of_live_threads(snapshots) +
			 (tw_trigger_name(session->options) ? recent : session->setup.buffer_bytes);
	if ((tw_trigger_name(session->options) || session->listener) && recent < room) {
		room = recent;
		cause = TW_CAUSE_OLD_THREADS;
	}
	// Trimming goes through all parts, so it waits until it can drop many.
	if (backlog->bytes > room + room / 4)
		backlog->lost_history[cause] += tw_capture_trim(backlog, room, SIZE_MAX);
	if (backlog->parts.len > BACKLOG_THREADS + BACKLOG_THREADS / 4)
		backlog->lost_history[TW_CAUSE_FORMAT_LIMIT] +=
			tw_capture_trim(backlog, UINT64_MAX, BACKLOG_THREADS);
}

bool tw_snapshots_discard(struct tw_snapshots *snapshots, struct tw_task *task,
			  struct tw_error *err)
{
	tw_cleanup(tw_capture_free) struct tw_capture capture = { 0 };
	return save_and_seal(snapshots, task, &capture, err);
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

// Once there are N slow calls, only a slower one is wanted.
static void keep_slowest(struct tw_snapshots *snapshots)
{
	uint64_t shortest;
	if (!tw_pending_keep_slowest(&snapshots->pending, slowest_kept(snapshots->session->options),
				     &shortest))
		return;
	snapshots->min_duration = shortest + 1;
	tw_snapshots_set_threshold(snapshots, shortest);
}

// Looks at how much of the trigger call its thread's history has held.
static void check_call(struct tw_snapshots *snapshots, const struct tw_task *task,
		       struct tw_pending_snapshot *taken)
{
	note_short_buffer(snapshots, task, taken->began, taken->info.time);
	taken->duration_is_rough =
		snapshots->session->caps->has_time && taken->info.reason != TW_REASON_SLOW &&
		taken->info.duration < SHORTEST_TIMED_NS && task->kept_since <= taken->began;
}

static void await_typical(struct tw_snapshots *snapshots)
{
	snapshots->wants_typical = true;
	snapshots->typical_calls = calls_timed(snapshots->session) + TYPICAL_CALLS;
	snapshots->typical_deadline = tw_clock_ns(CLOCK_REALTIME) + TYPICAL_WAIT_NS;
	tw_snapshots_set_threshold(snapshots, UINT64_MAX);
}

void tw_snapshots_stop_triggers(struct tw_snapshots *snapshots, enum tw_reason reason)
{
	if (!snapshots->session->listener) {
		tw_session_end(snapshots->session, reason, 0, 0);
		return;
	}
	snapshots->session->triggers_are_off = true;
	snapshots->wants_typical = false;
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
	snapshots->pending_is_fitted = false;
	snapshots->taken++;
	snapshots->hits += is_hit(taken->info.reason);
	if (session->options->slowest)
		keep_slowest(snapshots);
	if (session->triggers_are_off || !has_enough(session, snapshots->taken, snapshots->hits))
		return true;
	if (tw_times_every_call(session->options) && snapshots->hits && !session->ending)
		await_typical(snapshots);
	else
		tw_snapshots_stop_triggers(snapshots, TW_REASON_UNKNOWN);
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
		if (!tw_modules_scan(snapshots->modules, process, (*each)->tid, err))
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
	bool defer_calls = is_hit(info->reason) && !session->options->full &&
			   !has_enough(session, snapshots->taken + 1, snapshots->hits + 1);
	struct tw_task *firing = tw_tracee_task(&session->tracee, info->tid);
	if (firing && firing->begun && !tw_vec_push(out, firing))
		return false;
	tw_vec_each(each, &session->tracee.tasks) {
		struct tw_task *task = *each;
		bool deferred = defer_calls && task->begun && tw_session_call_start(session, task);
		if (task != firing && task->begun && !task->paused && !deferred &&
		    !tw_vec_push(out, task))
			return false;
	}
	return true;
}

// A summary would miss what a thread ran while it was paused, so only one that is stopped is.
static bool must_pause(const struct tw_session *session, const struct tw_task *task, int32_t firing)
{
	return session->source->history->in_hardware && !task->paused &&
	       (!session->listener || (task->tid == firing && !session->ending));
}

// Pauses all before it copies any, the firing thread first, so that they end at nearly one time.
static bool copy_rings(struct tw_snapshots *snapshots, const task_list *tasks, int32_t firing,
		       struct tw_capture *capture, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	struct tw_recorder *source = session->source;
	uint64_t room = tw_session_room(session);
	tw_vec_each(task, tasks)
		if (must_pause(session, *task, firing))
			source->history->pause(source, *task);
	tw_vec_each(task, tasks) {
		if (!save_and_seal(snapshots, *task, capture, err))
			return false;
		// What cannot be written is not worth the memory. Writing makes the final cut.
		if (capture->bytes / 2 > room + TW_UNSPILLED_BYTES && session->setup.buffer_bytes)
			tw_capture_fit(capture, &session->setup.conv, room, firing, TW_KEEP_NEWEST);
	}
	tw_vec_each(task, tasks)
		if (must_pause(session, *task, firing))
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
	tw_cleanup(free_taken) struct tw_pending_snapshot taken = { .info = info, .began = began };
	tw_cleanup(tw_vec_free) task_list tasks = { 0 };
	if (!choose_threads(snapshots, &info, &tasks))
		return tw_fail_memory(err);
	tw_capture_move(&snapshots->backlog, NULL, &taken.capture);
	snapshots->session->firing = began && tasks.len ? tasks.items[0] : NULL;
	bool copied = copy_rings(snapshots, &tasks, info.tid, &taken.capture, err);
	snapshots->session->firing = NULL;
	if (!copied || !scan_processes(snapshots, err))
		return false;
	if (began && tasks.len)
		check_call(snapshots, tasks.items[0], &taken);
	bool may_be_empty = !snapshots->session->by_region && info.reason != TW_REASON_TYPICAL;
	return (!taken.capture.parts.len && !may_be_empty) || keep(snapshots, &taken, err);
}

// In a summary a region takes no snapshot, but counts as one for --max-snapshots.
static bool sum_region(struct tw_snapshots *snapshots, struct tw_task *task, struct tw_error *err)
{
	snapshots->hits = ++snapshots->session->summed_regions;
	if (has_enough(snapshots->session, snapshots->hits, snapshots->hits))
		tw_session_end(snapshots->session, TW_REASON_UNKNOWN, 0, 0);
	return tw_snapshots_discard(snapshots, task, err);
}

bool tw_snapshots_take_region(struct tw_snapshots *snapshots, struct tw_task *task,
			      struct tw_snapshot info, uint64_t began, struct tw_error *err)
{
	tw_cleanup(free_taken) struct tw_pending_snapshot taken = { .info = info, .began = began };
	if (snapshots->session->listener)
		return sum_region(snapshots, task, err);
	snapshots->session->firing = task;
	bool copied = save_and_seal(snapshots, task, &taken.capture, err);
	snapshots->session->firing = NULL;
	if (!copied)
		return false;
	check_call(snapshots, task, &taken);
	return (task->exited ||
		tw_modules_scan(snapshots->modules, task->process, task->tid, err)) &&
	       keep(snapshots, &taken, err);
}

bool tw_snapshots_take_last(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	struct tw_snapshot info = session->last;
	info.time = tw_session_now(session);
	const struct tw_record_options *options = session->options;
	if (session->listener && !tw_live_drain_all(session, err))
		return false;
	bool lacks_typical =
		tw_times_every_call(options) && snapshots->hits && !session->triggers_are_off;
	if (info.reason == TW_REASON_UNKNOWN ||
	    (session->listener && info.reason != TW_REASON_CRASH && !lacks_typical))
		return true;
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

bool tw_snapshots_take_typical(struct tw_snapshots *snapshots, struct tw_error *err)
{
	struct tw_session *session = snapshots->session;
	if (!snapshots->wants_typical ||
	    (calls_timed(session) < snapshots->typical_calls &&
	     tw_clock_ns(CLOCK_REALTIME) < snapshots->typical_deadline))
		return true;
	tw_snapshots_stop_triggers(snapshots, TW_REASON_TYPICAL);
	struct tw_snapshot typical = { .reason = TW_REASON_TYPICAL,
				       .time = tw_session_now(session) };
	return session->ending || tw_snapshots_take(snapshots, typical, 0, err);
}

void tw_snapshots_free(struct tw_snapshots *snapshots)
{
	tw_pending_clear(&snapshots->pending);
	tw_vec_free(&snapshots->pending);
	tw_capture_free(&snapshots->backlog);
	tw_map_free(&snapshots->file.named);
	tw_spool_close(&snapshots->session->spool);
}
