#include "collector/session/snapshots.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "collector/ptrace/procfs.h"
#include "collector/session/modules.h"
#include "collector/triggers/triggers.h"

#include <string.h>

// Of the threads that have ended, the newest keep their history: at least this many, or this many
// rings' worth.
#define CARRIED_THREADS 512ul
#define CARRIED_RINGS 16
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

// Snapshots that were asked for in other ways do not use up a trigger's one by default.
static bool has_enough(const struct tw_run *run, uint64_t taken, uint64_t hits)
{
	const struct tw_record_options *options = run->session.options;
	if (options->slowest)
		return false;
	if (options->max_snapshots)
		return taken >= options->max_snapshots;
	return hits && !run->by_region && !options->every.value;
}

bool tw_snapshots_want(const struct tw_run *run, uint64_t duration)
{
	return !run->ending && !run->snapshots.wants_typical && duration >= run->slower_than &&
	       duration >= run->snapshots.too_fast;
}

static bool save(struct tw_run *run, struct tw_task *task, struct tw_capture *capture,
		 struct tw_error *err)
{
	struct tw_recorder *source = run->session.source;
	if (!task->exited)
		tw_procfs_name(task->tid, task->name);
	task->kept_since = 0;
	if (!source->ops->save(source, task, capture, err))
		return false;
	tw_vec_each(hold, &task->holds)
		if (hold->end > task->kept_since &&
		    (run->session.stream || tw_capture_find(capture, task)))
			tw_capture_hold(capture, task, hold);
	task->holds.len = 0;
	return true;
}

static bool save_and_seal(struct tw_run *run, struct tw_task *task, struct tw_capture *capture,
			  struct tw_error *err)
{
	if (tw_capture_find(&run->snapshots.carried, task))
		tw_capture_move(&run->snapshots.carried, task, capture);
	bool saved = save(run, task, capture, err);
	tw_capture_seal(capture, task, 0);
	return saved;
}

bool tw_snapshots_carry(struct tw_run *run, struct tw_task *task, struct tw_error *err)
{
	struct tw_capture *carried = &run->snapshots.carried;
	bool saved = save(run, task, carried, err);
	tw_capture_seal(carried, task, task->tid == task->process->pid ? 0 : tw_run_now(run));
	return saved;
}

void tw_snapshots_make_room(struct tw_run *run)
{
	struct tw_capture *carried = &run->snapshots.carried;
	uint64_t room = CARRIED_RINGS * run->session.setup.buffer_bytes;
	bool crowded = carried->bytes > 2 * room || carried->parts.len > 2 * CARRIED_THREADS;
	if (room && crowded && !run->session.stream)
		tw_capture_trim(carried, room, CARRIED_THREADS);
}

bool tw_snapshots_discard(struct tw_run *run, struct tw_task *task, struct tw_error *err)
{
	tw_cleanup(tw_capture_free) struct tw_capture capture = { 0 };
	return save_and_seal(run, task, &capture, err);
}

static void note_buffer(struct tw_run *run, const struct tw_task *task, uint64_t began,
			uint64_t end)
{
	if (!began || task->kept_since <= began || run->snapshots.noted_buffer)
		return;
	run->snapshots.noted_buffer = true;
	uint64_t kept = end > task->kept_since ? end - task->kept_since : 1;
	double needed = 1.25 * (double)task->ring_bytes * (double)(end - began) / (double)kept;
	uint64_t kib = 1;
	while ((double)kib * 1024 < needed && kib < 1ull << 40)
		kib *= 2;
	tw_note(run->session.notes,
		"the call was longer than the history (%s), so its start is cut off; --buffer %lu%c should hold it",
		tw_show_size(task->ring_bytes).text, kib >= 1024 ? kib / 1024 : kib,
		kib >= 1024 ? 'M' : 'K');
}

// Under --slowest, drops the fastest call if there is one too many, and raises the bar.
static void keep_slowest(struct tw_run *run)
{
	struct tw_snapshots *snapshots = &run->snapshots;
	for (;;) {
		struct tw_taken *fastest = NULL;
		uint64_t count = 0;
		tw_vec_each(taken, &snapshots->waiting) {
			if (taken->facts.reason != TW_REASON_SLOW)
				continue;
			count++;
			if (!fastest || taken->facts.duration <= fastest->facts.duration)
				fastest = taken;
		}
		if (!fastest || count < slowest_kept(run->session.options))
			return;
		if (count == slowest_kept(run->session.options)) {
			snapshots->too_fast = fastest->facts.duration + 1;
			tw_triggers_set_threshold(run, fastest->facts.duration);
			return;
		}
		tw_capture_free(&fastest->capture);
		memmove(fastest, fastest + 1,
			(tw_vec_last(&snapshots->waiting) - fastest) * sizeof(*fastest));
		snapshots->waiting.len--;
	}
}

static void await_typical(struct tw_run *run)
{
	run->snapshots.wants_typical = true;
	run->snapshots.typical_calls = tw_triggers_calls_timed(run) + TYPICAL_CALLS;
	run->snapshots.typical_by = tw_wall_ns() + TYPICAL_WAIT_NS;
	tw_triggers_set_threshold(run, UINT64_MAX);
}

static bool keep(struct tw_run *run, struct tw_taken *taken, struct tw_error *err)
{
	struct tw_snapshots *snapshots = &run->snapshots;
	uint64_t late = tw_run_unit(run) == TW_UNIT_NS ? tw_run_now(run) - taken->facts.time : 0;
	taken->facts.wall_ns = tw_wall_ns() - late;
	if (!tw_vec_push(&snapshots->waiting, *taken))
		return tw_fail_memory(err);
	taken->capture = (struct tw_capture){ 0 };
	snapshots->taken++;
	snapshots->hits += is_hit(taken->facts.reason);
	if (run->session.options->slowest)
		keep_slowest(run);
	if (!has_enough(run, snapshots->taken, snapshots->hits))
		return true;
	if (tw_times_every_call(run->session.options) && snapshots->hits && !run->ending)
		await_typical(run);
	else
		tw_run_end(run, TW_REASON_UNKNOWN, 0, 0);
	return true;
}

static bool scan_processes(struct tw_run *run, struct tw_error *err)
{
	tw_cleanup(tw_map_free) struct tw_map seen = { 0 };
	tw_vec_each(each, &run->session.tasks) {
		struct tw_process *process = (*each)->process;
		if (!process->begun || tw_map_find(&seen, process->pid))
			continue;
		if (!tw_map_set(&seen, process->pid, 1))
			return tw_fail_memory(err);
		if (!tw_modules_refresh(run, process, (*each)->tid, err))
			return false;
	}
	return true;
}

typedef TW_VEC(struct tw_task *) task_list;

// A thread that is inside a call of the trigger keeps its history for that call's own snapshot.
static bool choose_threads(struct tw_run *run, const struct tw_snapshot *facts, task_list *out)
{
	const struct tw_snapshots *snapshots = &run->snapshots;
	bool spare_calls = is_hit(facts->reason) && !run->session.stream &&
			   !has_enough(run, snapshots->taken + 1, snapshots->hits + 1);
	struct tw_task *firing = tw_session_task(&run->session, facts->tid);
	if (firing && firing->begun && !tw_vec_push(out, firing))
		return false;
	tw_vec_each(each, &run->session.tasks) {
		struct tw_task *task = *each;
		bool spared = spare_calls && task->begun && tw_triggers_in_call(run, task);
		if (task != firing && task->begun && !task->paused && !spared &&
		    !tw_vec_push(out, task))
			return false;
	}
	return true;
}

static bool copy_rings(struct tw_run *run, const task_list *tasks, struct tw_capture *capture,
		       struct tw_error *err)
{
	struct tw_recorder *source = run->session.source;
	tw_vec_each(task, tasks)
		if (!(*task)->paused && !tw_recorder_try(source, freeze, *task, err))
			return false;
	tw_vec_each(task, tasks)
		if (!save_and_seal(run, *task, capture, err))
			return false;
	tw_vec_each(task, tasks)
		if (!(*task)->paused && !tw_recorder_try(source, thaw, *task, err))
			return false;
	return true;
}

static void free_taken(struct tw_taken *taken)
{
	tw_capture_free(&taken->capture);
}

bool tw_snapshots_take(struct tw_run *run, struct tw_snapshot facts, uint64_t began,
		       struct tw_error *err)
{
	tw_cleanup(free_taken) struct tw_taken taken = { .facts = facts };
	tw_cleanup(tw_vec_free) task_list tasks = { 0 };
	if (!choose_threads(run, &facts, &tasks))
		return tw_fail_memory(err);
	tw_capture_move(&run->snapshots.carried, NULL, &taken.capture);
	if (!copy_rings(run, &tasks, &taken.capture, err) || !scan_processes(run, err))
		return false;
	if (began && tasks.len)
		note_buffer(run, tasks.items[0], began, facts.time);
	bool may_be_empty = !run->by_region && facts.reason != TW_REASON_TYPICAL;
	return (!taken.capture.parts.len && !may_be_empty) || keep(run, &taken, err);
}

bool tw_snapshots_take_region(struct tw_run *run, struct tw_task *task, struct tw_snapshot facts,
			      uint64_t began, struct tw_error *err)
{
	tw_cleanup(free_taken) struct tw_taken taken = { .facts = facts };
	if (!save_and_seal(run, task, &taken.capture, err))
		return false;
	note_buffer(run, task, began, facts.time);
	return (task->exited || tw_modules_refresh(run, task->process, task->tid, err)) &&
	       keep(run, &taken, err);
}

bool tw_snapshots_take_last(struct tw_run *run, struct tw_error *err)
{
	struct tw_snapshot facts = run->end;
	facts.time = tw_run_now(run);
	if (facts.reason == TW_REASON_UNKNOWN)
		return true;
	const struct tw_record_options *options = run->session.options;
	bool goes_on = options->full || options->every.value || run->by_region;
	if (facts.reason != TW_REASON_CRASH && run->snapshots.hits && !goes_on) {
		if (!tw_times_every_call(options))
			return true;
		facts = (struct tw_snapshot){ .reason = TW_REASON_TYPICAL, .time = facts.time };
	}
	if (facts.reason == TW_REASON_EXIT && options->full)
		facts.reason = TW_REASON_FULL;
	return tw_snapshots_take(run, facts, 0, err);
}

static uint64_t max_size(const struct tw_run *run)
{
	return run->session.options->max_size ? run->session.options->max_size
					      : TW_DEFAULT_MAX_SIZE;
}

static void end_at_size(struct tw_run *run, enum tw_reason reason)
{
	if (!run->snapshots.noted_size)
		tw_note(run->session.notes, "recording stops: --max-size (%s) is reached",
			tw_show_size(max_size(run)).text);
	run->snapshots.noted_size = true;
	tw_run_end(run, reason, 0, 0);
}

static bool write_one(struct tw_run *run, struct tw_taken *taken, struct tw_error *err)
{
	struct tw_snapshots *snapshots = &run->snapshots;
	struct tw_writer *writer = run->session.writer;
	// The first is always written, and so is the end of one that has no ring to bound it.
	if (snapshots->written && run->session.setup.buffer_bytes && !run->session.stream &&
	    tw_writer_size(writer) + taken->capture.bytes > max_size(run)) {
		end_at_size(run, TW_REASON_UNKNOWN);
		return true;
	}
	if (!tw_capture_write(&taken->capture, &snapshots->file, err) ||
	    !tw_writer_end_snapshot(writer, &taken->facts, err))
		return false;
	snapshots->written++;
	return true;
}

// Reading refuses a file past these limits, so leave room for the last snapshot.
static const char *nearly_too_many(const struct tw_run *run)
{
	if (run->snapshots.written >= TW_MAX_SNAPSHOTS - 1)
		return "snapshots";
	if (run->mappings_written >= TW_MAX_MAPPINGS * 9 / 10)
		return "mappings";
	size_t threads = run->snapshots.file.named.len + run->snapshots.carried.parts.len;
	return threads + run->forks >= TW_MAX_THREADS * 9 / 10 ? "threads" : NULL;
}

static void check_limits(struct tw_run *run)
{
	struct tw_snapshots *snapshots = &run->snapshots;
	uint64_t size = tw_writer_size(run->session.writer);
	if (!run->session.setup.buffer_bytes)
		size += run->session.unsaved_bytes + snapshots->carried.bytes;
	if (size >= max_size(run) && !run->ending)
		end_at_size(run,
			    run->session.setup.buffer_bytes ? TW_REASON_UNKNOWN : TW_REASON_FULL);
	if (!run->ending && nearly_too_many(run)) {
		tw_note(run->session.notes, "recording stops: a file holds no more %s",
			nearly_too_many(run));
		tw_run_end(run, TW_REASON_FULL, 0, 0);
	}
	if (snapshots->wants_typical && (tw_triggers_calls_timed(run) >= snapshots->typical_calls ||
					 tw_wall_ns() >= snapshots->typical_by))
		tw_run_end(run, TW_REASON_TYPICAL, 0, 0);
}

bool tw_snapshots_write(struct tw_run *run, struct tw_error *err)
{
	struct tw_snapshots *snapshots = &run->snapshots;
	bool written = true;
	if (!run->session.options->slowest || run->ending) {
		tw_vec_each(taken, &snapshots->waiting) {
			written = written && write_one(run, taken, err);
			free_taken(taken);
		}
		snapshots->waiting.len = 0;
	}
	// Regions of several threads overlap, so each waits in memory until it is whole.
	if (written && run->session.stream && !run->by_region && !run->ending)
		written = tw_capture_write(run->session.stream, &snapshots->file, err);
	check_limits(run);
	return written;
}

void tw_snapshots_free(struct tw_snapshots *snapshots)
{
	tw_vec_each(taken, &snapshots->waiting)
		free_taken(taken);
	tw_vec_free(&snapshots->waiting);
	tw_capture_free(&snapshots->carried);
	tw_map_free(&snapshots->file.named);
}
