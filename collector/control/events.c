#include "collector/control/events.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "collector/control/lifecycle.h"
#include "collector/host/clock.h"
#include "collector/jit/jit.h"
#include "collector/ptrace/client.h"
#include "collector/ptrace/procfs.h"
#include "collector/triggers/breakpoints.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

typedef TW_VEC(struct tw_module *) module_list;

// The program marks its own regions, so what was recorded before the first is not wanted.
static bool record_by_markers(struct tw_control *control, struct tw_error *err)
{
	struct tw_session *session = control->session;
	session->by_region = true;
	bool ok = true;
	tw_vec_each(each, &session->tracee.tasks) {
		struct tw_task *task = *each;
		if (!task->begun)
			continue;
		task->paused = true;
		session->source->history->pause(session->source, task);
		ok = ok && tw_snapshots_discard(control->snapshots, task, err);
		tw_triggers_send_mode(&session->tracee, task);
	}
	tw_capture_trim(&control->snapshots->backlog, 0, 0);
	return ok;
}

static bool rearm_breakpoints(struct tw_control *control, const struct tw_task *stopped,
			      struct tw_error *err)
{
	struct tw_session *session = control->session;
	struct tw_process *process = stopped->process;
	bool changed;
	if (!tw_breakpoints_arm(session, process, &changed, err))
		return false;
	if (changed && process->threads_alive > 1)
		tw_vec_each(task, &session->tracee.tasks)
			if ((*task)->process == process && *task != stopped)
				tw_triggers_send_mode(&session->tracee, *task);
	bool has_markers = !session->by_region && !tw_trigger_name(session->options) &&
			   tw_breakpoints_have(process, TW_SITE_OPEN);
	return !has_markers || record_by_markers(control, err);
}

// Announces new modules to the recorders, and then sets their breakpoints.
static bool announce_modules(struct tw_control *control, struct tw_task *task, bool even_if_none,
			     struct tw_error *err)
{
	struct tw_process *process = task->process;
	tw_cleanup(tw_vec_free) module_list added = { 0 };
	tw_vec_each(module, &process->modules) {
		if (!(*module)->announced && !tw_vec_push(&added, *module))
			return tw_fail_memory(err);
		(*module)->announced = process->begun;
	}
	if (process->begun && (added.len || even_if_none) &&
	    !tw_try_notify(control->session, follow->mapped, task, added.items, added.len, err))
		return false;
	tw_vec_each(module, &added) {
		if (!(*module)->image)
			continue;
		const tw_sites *sites = tw_names_search(&control->triggers->names, *module, err);
		if (!sites || !tw_breakpoints_add(control->session, process, *module, sites, err))
			return false;
	}
	return rearm_breakpoints(control, task, err);
}

static bool begin_process(struct tw_control *control, struct tw_task *task, struct tw_error *err)
{
	if (!tw_lifecycle_begin_process(control->snapshots, task, NULL, err))
		return false;
	tw_vec_each(each, &control->session->tracee.tasks)
		if ((*each)->process == task->process &&
		    !tw_lifecycle_begin_task(control->snapshots, *each, err))
			return false;
	return announce_modules(control, task, true, err);
}

static bool check_traceable(const struct tw_session *session, const struct tw_process *process,
			    struct tw_error *err)
{
	tw_vec_each(module, &process->modules)
		if (session->caps->patches_code && (*module)->is_program &&
		    tw_image_is_go((*module)->image))
			return tw_fail(
				err, TW_UNAVAILABLE, "record it with --source step",
				"probes cannot trace %s: Go's runtime stops a program that runs code it does not know",
				(*module)->name);
	return true;
}

bool tw_events_begin_recording(struct tw_control *control, struct tw_task *task,
			       struct tw_error *err)
{
	struct tw_session *session = control->session;
	if (!check_traceable(session, task->process, err))
		return false;
	session->setup.command = tw_procfs_command(task->tid);
	if (!(session->options->output_needs_snapshot ? tw_writer_create_atomic : tw_writer_create)(
		    session->options->output, &session->setup, session->notes, &session->writer,
		    err))
		return false;
	control->snapshots->file = (struct tw_capture_file){ .writer = session->writer,
							     .conv = session->setup.conv,
							     .streamed = session->options->full };
	if (session->listener)
		tw_writer_listen(session->writer, session->listener, tw_session_now(session));
	tw_writer_clock(session->writer, tw_session_now(session), tw_clock_ns(CLOCK_REALTIME));
	return begin_process(control, task, err);
}

// The libraries that the program starts with are mapped, and none of its own code has run.
static bool on_loaded(struct tw_control *control, struct tw_task *task, struct tw_error *err)
{
	task->process->loaded = true;
	bool ok = control->session->writer
			  ? announce_modules(control, task, true, err)
			  : tw_names_check(&control->triggers->names, task->process, err) &&
				    tw_events_begin_recording(control, task, err);
	control->program_started |= ok;
	return ok;
}

static size_t count_libraries(const struct tw_process *process)
{
	size_t count = 0;
	tw_vec_each(module, &process->modules)
		count += (*module)->image && (*module)->inode && !(*module)->is_program &&
			 !(*module)->is_loader;
	return count;
}

// The dynamic loader calls _dl_debug_state before it maps the first libraries, and again when all
// are mapped. If it was started as a command, the program itself is new at the first call.
static bool on_loader(struct tw_control *control, struct tw_task *task, unsigned roles,
		      struct tw_error *err)
{
	struct tw_process *process = task->process;
	if (!tw_modules_scan(control->modules, process, task->tid, err))
		return false;
	if (!process->loaded && ((roles & TW_SITE_PROGRAM) || count_libraries(process)))
		return on_loaded(control, task, err);
	return announce_modules(control, task, false, err);
}

// INT3s can stand in for debug registers, except at the return of a call: that is one thread's.
static bool do_without_debug_registers(struct tw_control *control, struct tw_task *task, int error,
				       struct tw_error *err)
{
	task->process->lacks_debug_registers = true;
	if (tw_breakpoints_have(task->process, TW_SITE_CALL))
		return tw_fail(
			err, TW_UNAVAILABLE,
			"end the tool that has hardware breakpoints set, or use --trigger-entry",
			"cannot set the debug registers of thread %d: %s", task->tid,
			error == ENOSPC ? "they are in use" : strerror(error));
	return rearm_breakpoints(control, task, err);
}

// The TSC when its deadline ended the thread's wait at this event, or 0 if it still waits.
static uint64_t released_at(struct tw_session *session, const struct tw_ptrace_event *event)
{
	const struct tw_message *reply =
		tw_guardian_clock() - event->clock < TW_SHORTEST_HOLD_NS
			? NULL
			: tw_guardian_call(session->tracee.guardian, TW_REQUEST_RELEASED_AT,
					   event->tid, NULL, 0);
	if (!reply)
		return 0;
	return (uint64_t)reply->result > event->tsc ? reply->result : 0;
}

static long confining_syscall(unsigned roles)
{
	if (roles & TW_SITE_PRCTL)
		return SYS_prctl;
	return roles & TW_SITE_PRLIMIT ? SYS_prlimit64 : SYS_setrlimit;
}

static bool on_stop(struct tw_control *control, struct tw_task *task,
		    const struct tw_ptrace_event *event, struct tw_error *err)
{
	if ((event->flags & TW_STOP_NO_DEBUG_REGISTERS) &&
	    !do_without_debug_registers(control, task, event->status, err))
		return false;
	if ((event->flags & TW_STOP_MAPPED) &&
	    !tw_modules_scan(control->modules, task->process, task->tid, err))
		return false;
	if ((event->flags & TW_STOP_JIT_LOGGED) &&
	    !tw_jit_logged(control->session, task->process, task->tid, err))
		return false;
	uint64_t origin;
	unsigned roles = tw_breakpoints_at(task->process, event->ip, &origin);
	if ((event->flags & TW_STOP_BREAKPOINT) && (roles & (TW_SITE_LOADER | TW_SITE_PROGRAM)) &&
	    !on_loader(control, task, roles, err))
		return false;
	// A call cannot be followed once its thread has gone on without us.
	if ((roles & (TW_SITE_CALL | TW_SITE_OPEN)) && released_at(control->session, event)) {
		control->missed_hits++;
		return true;
	}
	if ((event->flags & TW_STOP_BREAKPOINT) && (roles & TW_SITES_CONFINING) && task->begun)
		tw_notify(control->session, follow->confining, task, confining_syscall(roles));
	return !task->begun || tw_triggers_stop(control->triggers, task, event, err);
}

static bool end_old_program(struct tw_control *control, struct tw_process *process, uint64_t tsc,
			    struct tw_error *err)
{
	bool saved = true;
	for (size_t i = control->session->tracee.tasks.len; process->threads_alive && i-- > 0;) {
		struct tw_task *task = control->session->tracee.tasks.items[i];
		if (task->process == process)
			saved = tw_lifecycle_end_task(control->triggers, task, tsc,
						      TW_REASON_REGION, err) &&
				saved;
	}
	tw_lifecycle_free_process(control->session, process);
	return saved;
}

// Only root may open the memory of a process that is not dumpable. If it does open, there was no
// descriptor to spare for keeping it open.
static bool skip_unreadable(struct tw_control *control, struct tw_task *task, struct tw_error *err)
{
	struct tw_session *session = control->session;
	if (session->writer && tw_procfs_has_ended(task->tid))
		return true;
	tw_cleanup(tw_close_fd) int fd = tw_procfs_open(task->tid, "mem", O_RDWR);
	enum tw_omission_cause cause = fd >= 0 ? TW_CAUSE_DESCRIPTORS : tw_cause_of_errno(errno);
	if (!session->writer && cause == TW_CAUSE_DESCRIPTORS)
		return tw_fail(err, TW_UNAVAILABLE, "raise the limit on open files (ulimit -Hn)",
			       "no file descriptor is left for %s", task->name);
	if (!session->writer)
		return tw_fail(err, TW_UNAVAILABLE, "make the program readable, or use sudo",
			       "cannot read the memory of %s", task->name);
	if (!control->noted_unreadable)
		tw_note(session->notes, "%s (%d) is not recorded%s", task->name, task->tid,
			cause == TW_CAUSE_PERMISSION ? ", as only root may read its memory"
						     : tw_cause_clause(cause));
	control->noted_unreadable = true;
	tw_writer_untraced(session->writer, tw_session_stamp(session, task), cause);
	return true;
}

static bool on_exec(struct tw_control *control, const struct tw_ptrace_event *event,
		    struct tw_error *err)
{
	struct tw_session *session = control->session;
	struct tw_process *old = tw_tracee_process(&session->tracee, event->pid);
	if (old && !end_old_program(control, old, event->tsc, err))
		return false;
	struct tw_process *process = tw_lifecycle_add_process(session, event->pid, event->tid, err);
	struct tw_task *task =
		process ? tw_lifecycle_add_task(session, process, event->tid, err) : NULL;
	if (!task || !tw_modules_scan(control->modules, process, task->tid, err))
		return false;
	control->executed = true;
	if (process->memory_fd < 0)
		return skip_unreadable(control, task, err);
	process->loaded = !process->loader_base;
	if (session->writer)
		return begin_process(control, task, err);
	if (process->loaded)
		return on_loaded(control, task, err);
	if (tw_trigger_name(session->options))
		return announce_modules(control, task, false, err);
	return tw_events_begin_recording(control, task, err);
}

static bool on_fork(struct tw_control *control, const struct tw_ptrace_event *event,
		    struct tw_error *err)
{
	struct tw_process *parent = tw_tracee_process(&control->session->tracee, event->parent_pid);
	if (!parent || !parent->begun)
		return true;
	struct tw_process *process =
		tw_lifecycle_add_process(control->session, event->pid, event->tid, err);
	struct tw_task *task =
		process ? tw_lifecycle_add_task(control->session, process, event->tid, err) : NULL;
	if (!task)
		return false;
	if (process->memory_fd < 0)
		return skip_unreadable(control, task, err);
	process->shares_memory = event->flags & TW_FORK_SHARES_MEMORY;
	return tw_process_inherit(process, parent, err) &&
	       tw_lifecycle_begin_process(control->snapshots, task, parent, err) &&
	       tw_lifecycle_begin_task(control->snapshots, task, err);
}

static bool on_thread(struct tw_control *control, const struct tw_ptrace_event *event,
		      struct tw_error *err)
{
	struct tw_process *process = tw_tracee_process(&control->session->tracee, event->pid);
	// An attach may have listed the thread already.
	if (!process || tw_tracee_task(&control->session->tracee, event->tid))
		return true;
	struct tw_task *task = tw_lifecycle_add_task(control->session, process, event->tid, err);
	return task && (!process->begun || tw_lifecycle_begin_task(control->snapshots, task, err));
}

static enum tw_reason reason_for_exit(int status)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS };
	for (size_t i = 0; WIFSIGNALED(status) && i < TW_COUNT(crashes); i++)
		if (WTERMSIG(status) == crashes[i])
			return TW_REASON_CRASH;
	return WIFSIGNALED(status) ? TW_REASON_SIGNAL : TW_REASON_EXIT;
}

static bool on_exit_event(struct tw_control *control, struct tw_task *task,
			  const struct tw_ptrace_event *event, struct tw_error *err)
{
	struct tw_session *session = control->session;
	struct tw_process *process = task->process;
	enum tw_reason reason = reason_for_exit(event->status);
	if (event->name[0])
		memcpy(task->name, event->name, sizeof(task->name));
	if (event->flags & TW_EXIT_BY_OWN_SIGNAL)
		process->crashed_tid = task->tid;
	process->lost_patches |= event->flags & TW_EXIT_LOST_PATCHES;
	if (!tw_lifecycle_end_task(control->triggers, task, event->tsc, reason, err))
		return false;
	if (process->threads_alive)
		return true;
	struct tw_snapshot info = { .reason = reason,
				    .pid = process->pid,
				    .tid = process->crashed_tid ? process->crashed_tid
								: process->pid,
				    .time = tw_session_now(session) };
	bool child_crashed =
		process->begun && reason == TW_REASON_CRASH && info.pid != control->root;
	tw_lifecycle_free_process(session, process);
	if (info.pid == control->root)
		tw_session_end(session, reason, info.pid, info.tid);
	// Without a ring buffer nothing is overwritten, so the next snapshot will hold the crash.
	return !child_crashed || !session->setup.buffer_bytes || session->by_region ||
	       tw_snapshots_take(control->snapshots, info, 0, err);
}

static bool has_ended(struct tw_session *session, int32_t tid)
{
	bool ended = !tw_guardian_call(session->tracee.guardian, TW_REQUEST_GET_REGISTERS, tid,
				       NULL, 0) &&
		     errno != EBUSY;
	tw_tracee_release(&session->tracee, tid);
	return ended;
}

bool tw_events_note_stall(struct tw_control *control, const struct tw_ptrace_event *event)
{
	uint64_t missed = event->args[1] + control->missed_hits;
	control->missed_hits = 0;
	tw_note(control->session->notes,
		"tickwise was stopped or busy for %.2f s, and the program did not wait: new threads went unrecorded meanwhile, and %s breakpoint hit%s missed",
		(double)event->args[0] / 1e9, tw_show_count(missed).text,
		missed == 1 ? " was" : "s were");
	return missed;
}

// The program has run on without us, so catch up with what it has loaded.
static bool on_stalled(struct tw_control *control, const struct tw_ptrace_event *event,
		       struct tw_error *err)
{
	struct tw_session *session = control->session;
	bool missed = tw_events_note_stall(control, event);
	// A call that is open may have returned unseen, and must not get a later call's return.
	tw_vec_each(task, &session->tracee.tasks) {
		if (!missed || !(*task)->call)
			continue;
		if (!tw_triggers_thread_end(control->triggers, *task, TW_REASON_REGION, err))
			return false;
		tw_triggers_send_mode(&session->tracee, *task);
	}
	tw_cleanup(tw_map_free) struct tw_map scanned = { 0 };
	tw_vec_each(each, &session->tracee.tasks) {
		struct tw_task *task = *each;
		if (task->process->memory_fd < 0 || tw_map_find(&scanned, task->process->pid))
			continue;
		if (!tw_map_set(&scanned, task->process->pid, 1))
			return tw_fail_memory(err);
		if (!on_loader(control, task, 0, err) && !has_ended(session, task->tid))
			return false;
		*err = (struct tw_error){ 0 };
		tw_triggers_send_mode(&session->tracee, task);
	}
	return true;
}

static bool dispatch(struct tw_control *control, const struct tw_ptrace_event *event,
		     struct tw_error *err)
{
	struct tw_task *task = tw_tracee_task(&control->session->tracee, event->tid);
	switch (event->kind) {
	case TW_PTRACE_THREAD:
		return on_thread(control, event, err);
	case TW_PTRACE_FORK:
		return on_fork(control, event, err);
	case TW_PTRACE_EXEC:
		return on_exec(control, event, err);
	case TW_PTRACE_STOP:
		return !task || on_stop(control, task, event, err);
	case TW_PTRACE_EXIT:
		if (!task && event->tid == control->root && !control->executed)
			tw_session_end(control->session, TW_REASON_UNKNOWN, 0, 0);
		return !task || on_exit_event(control, task, event, err);
	case TW_PTRACE_STALLED:
		return on_stalled(control, event, err);
	case TW_PTRACE_GAVE_UP:
		tw_note(control->session->notes,
			"recording stops: tickwise fell too far behind the program");
		tw_session_end(control->session, TW_REASON_FULL, 0, 0);
		break;
	}
	return true;
}

static void resume(struct tw_session *session, const struct tw_ptrace_event *event)
{
	struct tw_task *task = tw_tracee_task(&session->tracee, event->tid);
	if (task)
		tw_triggers_send_mode(&session->tracee, task);
	if (event->flags & TW_STOP_TRAP)
		tw_tracee_step_over(&session->tracee, event->tid);
	if (task && !(event->flags & TW_EVENT_NOT_HELD))
		tw_task_add_hold_until(task, event->tsc, released_at(session, event) ?: tw_rdtsc());
	if (!(event->flags & TW_STOP_TRAP))
		tw_guardian_send(session->tracee.guardian, TW_REQUEST_RESUME, event->tid, NULL, 0);
}

bool tw_events_handle(struct tw_control *control, const struct tw_ptrace_event *event,
		      struct tw_error *err)
{
	struct tw_session *session = control->session;
	bool has_thread = event->kind < TW_PTRACE_EXIT;
	if (!dispatch(control, event, err)) {
		if (!has_thread || !session->writer || !has_ended(session, event->tid))
			return false;
		*err = (struct tw_error){ 0 };
	}
	// Once the session is ending, the thread stays stopped until the guardian detaches.
	if (has_thread && !session->ending)
		resume(session, event);
	return true;
}
