#include "collector/session/events.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/client.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/tracee.h"
#include "collector/session/lifecycle.h"
#include "collector/session/modules.h"
#include "collector/triggers/breakpoints.h"
#include "collector/triggers/names.h"
#include "collector/triggers/triggers.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <x86intrin.h>

typedef TW_VEC(struct tw_module *) module_list;

// The program marks its own regions, so what was recorded before the first is not wanted.
static bool record_by_markers(struct tw_run *run, struct tw_error *err)
{
	run->by_region = true;
	bool paused = tw_tracee_stop_all(&run->session, err);
	tw_vec_each(each, &run->session.tasks) {
		struct tw_task *task = *each;
		if (!task->begun)
			continue;
		task->paused = true;
		paused = paused && tw_recorder_try(run->session.source, pause, task, err) &&
			 tw_snapshots_discard(run, task, err);
		tw_triggers_send_plan(run, task);
	}
	tw_capture_trim(&run->snapshots.carried, 0, 0);
	tw_tracee_resume_all(&run->session);
	return paused;
}

static bool replant(struct tw_run *run, const struct tw_task *stopped, struct tw_error *err)
{
	struct tw_process *process = stopped->process;
	bool changed;
	if (!tw_breakpoints_plant(run, process, &changed, err))
		return false;
	if (changed && process->threads_alive > 1)
		tw_vec_each(task, &run->session.tasks)
			if ((*task)->process == process && *task != stopped)
				tw_triggers_send_plan(run, *task);
	bool has_markers = !run->by_region && !tw_names_a_function(run->session.options) &&
			   tw_breakpoints_have(process, TW_SITE_OPEN);
	return !has_markers || record_by_markers(run, err);
}

// Hands the modules that are new to the sources, and then plants their breakpoints.
static bool tell_modules(struct tw_run *run, struct tw_task *task, bool even_none,
			 struct tw_error *err)
{
	struct tw_process *process = task->process;
	tw_cleanup(tw_vec_free) module_list fresh = { 0 };
	tw_vec_each(module, &process->modules) {
		if (!(*module)->told && !tw_vec_push(&fresh, *module))
			return tw_fail_memory(err);
		(*module)->told = process->begun;
	}
	tw_run_each_recorder(recorder,
			     run) if (process->begun && (fresh.len || even_none) &&
				      !tw_recorder_try(recorder, mapped, task, fresh.items,
						       fresh.len, err)) return false;
	tw_vec_each(module, &fresh)
		if (!tw_breakpoints_add(run, process, *module, err))
			return false;
	return replant(run, task, err);
}

static bool begin_process(struct tw_run *run, struct tw_task *task, struct tw_error *err)
{
	if (!tw_family_begin_process(run, task, NULL, err))
		return false;
	tw_vec_each(each, &run->session.tasks)
		if ((*each)->process == task->process && !tw_family_begin_task(run, *each, err))
			return false;
	return tell_modules(run, task, true, err);
}

bool tw_events_begin_recording(struct tw_run *run, struct tw_task *task, struct tw_error *err)
{
	struct tw_session *session = &run->session;
	session->setup.command = run->command = tw_procfs_command(task->tid);
	if (!tw_writer_create(session->options->output, &session->setup, session->notes,
			      &session->writer, err))
		return false;
	run->recording = true;
	run->snapshots.file = (struct tw_capture_file){ .writer = session->writer,
							.conv = session->setup.conv,
							.streamed = session->stream != NULL };
	tw_writer_clock(session->writer, tw_run_now(run), tw_wall_ns());
	return begin_process(run, task, err);
}

// The libraries that the program starts with are mapped, and none of its own code has run.
static bool on_loaded(struct tw_run *run, struct tw_task *task, struct tw_error *err)
{
	task->process->loaded = true;
	bool told = run->recording ? tell_modules(run, task, true, err)
				   : tw_names_check(run, task->process, err) &&
					     tw_events_begin_recording(run, task, err);
	run->program_started |= told;
	return told;
}

static size_t count_libraries(const struct tw_process *process)
{
	size_t count = 0;
	tw_vec_each(module, &process->modules)
		count += (*module)->image && (*module)->inode && !(*module)->is_program &&
			 !(*module)->is_loader;
	return count;
}

// The loader calls its hook before it maps the first libraries, and again when all are there.
static bool on_loader(struct tw_run *run, struct tw_task *task, unsigned roles,
		      struct tw_error *err)
{
	struct tw_process *process = task->process;
	if (!tw_modules_scan(run, process, task->tid, err))
		return false;
	if (process->loaded)
		return tell_modules(run, task, false, err);
	return !((roles & TW_SITE_PROGRAM) || count_libraries(process)) ||
	       on_loaded(run, task, err);
}

static bool on_stop(struct tw_run *run, struct tw_task *task, const struct tw_ptrace_event *event,
		    struct tw_error *err)
{
	if ((event->flags & TW_STOP_MAPPED) && !tw_modules_scan(run, task->process, task->tid, err))
		return false;
	uint64_t origin;
	unsigned roles = tw_breakpoints_at(task->process, event->ip, &origin);
	if ((event->flags & TW_STOP_BREAKPOINT) && (roles & (TW_SITE_LOADER | TW_SITE_PROGRAM)) &&
	    !on_loader(run, task, roles, err))
		return false;
	return !task->begun || tw_triggers_stop(run, task, event, err);
}

static bool end_old_program(struct tw_run *run, struct tw_process *process, struct tw_error *err)
{
	bool saved = true;
	for (size_t i = run->session.tasks.len; process->threads_alive && i-- > 0;) {
		struct tw_task *task = run->session.tasks.items[i];
		if (task->process == process)
			saved = tw_family_end_task(run, task, TW_REASON_REGION, err) && saved;
	}
	tw_family_free_process(run, process);
	return saved;
}

// The kernel shows the memory of such a process only to root.
static bool pass_over_unreadable(struct tw_run *run, struct tw_task *task, struct tw_error *err)
{
	if (!run->recording)
		return tw_fail(err, TW_UNAVAILABLE, "make the program readable, or use sudo",
			       "cannot read the memory of %s", task->name);
	if (!run->noted_unreadable)
		tw_note(run->session.notes,
			"%s (%d) is not recorded, as only root may read its memory", task->name,
			task->tid);
	run->noted_unreadable = true;
	tw_writer_untraced(run->session.writer, tw_session_stamp(&run->session, task));
	return true;
}

static bool on_exec(struct tw_run *run, const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_process *old = tw_family_find(run, event->pid);
	if (old && !end_old_program(run, old, err))
		return false;
	struct tw_process *process = tw_family_add_process(run, event->pid, event->tid, err);
	struct tw_task *task = process ? tw_family_add_task(run, process, event->tid, err) : NULL;
	if (!task || !tw_modules_scan(run, process, task->tid, err))
		return false;
	run->executed = true;
	if (process->memory_fd < 0)
		return pass_over_unreadable(run, task, err);
	process->loaded = !process->loader_base;
	if (run->recording)
		return begin_process(run, task, err);
	if (process->loaded)
		return on_loaded(run, task, err);
	if (tw_names_a_function(run->session.options))
		return tell_modules(run, task, false, err);
	return tw_events_begin_recording(run, task, err);
}

static bool on_fork(struct tw_run *run, const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_process *parent = tw_family_find(run, event->parent_pid);
	if (!parent || !parent->begun)
		return true;
	struct tw_process *process = tw_family_add_process(run, event->pid, event->tid, err);
	struct tw_task *task = process ? tw_family_add_task(run, process, event->tid, err) : NULL;
	if (!task)
		return false;
	if (process->memory_fd < 0)
		return pass_over_unreadable(run, task, err);
	process->borrows_memory = event->flags & TW_FORK_SHARES_MEMORY;
	return tw_modules_inherit(process, parent, err) &&
	       tw_breakpoints_inherit(process, parent, err) &&
	       tw_family_begin_process(run, task, parent, err) &&
	       tw_family_begin_task(run, task, err);
}

static bool on_thread(struct tw_run *run, const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_process *process = tw_family_find(run, event->pid);
	if (!process)
		return true;
	struct tw_task *task = tw_family_add_task(run, process, event->tid, err);
	return task && (!process->begun || tw_family_begin_task(run, task, err));
}

static enum tw_reason reason_for_exit(int status)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS };
	for (size_t i = 0; WIFSIGNALED(status) && i < TW_COUNT(crashes); i++)
		if (WTERMSIG(status) == crashes[i])
			return TW_REASON_CRASH;
	return WIFSIGNALED(status) ? TW_REASON_SIGNAL : TW_REASON_EXIT;
}

static bool on_exit_event(struct tw_run *run, struct tw_task *task,
			  const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_process *process = task->process;
	enum tw_reason reason = reason_for_exit(event->status);
	if (event->name[0])
		memcpy(task->name, event->name, sizeof(task->name));
	if (event->flags & TW_EXIT_BY_OWN_SIGNAL)
		process->crashed_tid = task->tid;
	if (!tw_family_end_task(run, task, reason, err))
		return false;
	if (process->threads_alive)
		return true;
	struct tw_snapshot facts = { .reason = reason,
				     .pid = process->pid,
				     .tid = process->crashed_tid ? process->crashed_tid
								 : process->pid,
				     .time = tw_run_now(run) };
	bool child_crashed = process->begun && reason == TW_REASON_CRASH && facts.pid != run->root;
	tw_family_free_process(run, process);
	if (facts.pid == run->root)
		tw_run_end(run, reason, facts.pid, facts.tid);
	// Where nothing is overwritten, the crash will be in the next snapshot anyway.
	return !child_crashed || !run->session.setup.buffer_bytes || run->by_region ||
	       tw_snapshots_take(run, facts, 0, err);
}

static bool dispatch(struct tw_run *run, const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_task *task = tw_session_task(&run->session, event->tid);
	switch (event->kind) {
	case TW_PTRACE_THREAD:
		return on_thread(run, event, err);
	case TW_PTRACE_FORK:
		return on_fork(run, event, err);
	case TW_PTRACE_EXEC:
		return on_exec(run, event, err);
	case TW_PTRACE_STOP:
		return !task || on_stop(run, task, event, err);
	case TW_PTRACE_EXIT:
		if (!task && event->tid == run->root && !run->executed)
			tw_run_end(run, TW_REASON_UNKNOWN, 0, 0);
		return !task || on_exit_event(run, task, event, err);
	}
	return true;
}

static void resume(struct tw_run *run, const struct tw_ptrace_event *event)
{
	struct tw_session *session = &run->session;
	struct tw_task *task = tw_session_task(session, event->tid);
	struct tw_error ignored; // the guardian has died, and the main loop will say so
	if (task)
		tw_triggers_send_plan(run, task);
	if (event->flags & TW_STOP_TRAP) {
		if (tw_tracee_stop_all(session, &ignored))
			tw_guardian_call(session->guardian, TW_REQUEST_STEP_OVER, event->tid, NULL,
					 0);
		tw_tracee_resume_all(session);
	}
	if (task)
		tw_session_held(session, task, event->tsc, __rdtsc());
	if (!(event->flags & TW_STOP_TRAP))
		tw_guardian_send(session->guardian, TW_REQUEST_RESUME, event->tid, NULL, 0);
}

// Only SIGKILL takes a thread out of a stop, and then the guardian cannot read its registers.
static bool is_stopped(struct tw_run *run, int32_t tid)
{
	struct user_regs_struct registers;
	struct tw_error ignored;
	return tw_tracee_registers(&run->session, tid, &registers, &ignored);
}

bool tw_events_handle(struct tw_run *run, const struct tw_ptrace_event *event, struct tw_error *err)
{
	if (!dispatch(run, event, err)) {
		bool killed = event->kind != TW_PTRACE_EXIT && !is_stopped(run, event->tid);
		if (!killed || !run->recording)
			return false;
		*err = (struct tw_error){ 0 };
	}
	// After the last snapshot, the thread goes on when the guardian lets go of it.
	if (event->kind != TW_PTRACE_EXIT && !run->ending)
		resume(run, event);
	return true;
}
