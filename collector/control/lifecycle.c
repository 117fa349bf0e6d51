#include "collector/control/lifecycle.h"

#include "base/cleanup.h"
#include "collector/host/machine.h"
#include "collector/ptrace/procfs.h"
#include "collector/triggers/breakpoints.h"

#include <fcntl.h>

struct tw_process *tw_lifecycle_add_process(struct tw_session *session, int32_t pid, int32_t tid,
					    struct tw_error *err)
{
	struct tw_process *process = calloc(1, sizeof(*process));
	if (!process || !tw_vec_push(&session->tracee.processes, process)) {
		free(process);
		(void)tw_fail_memory(err);
		return NULL;
	}
	process->pid = pid;
	process->memory_fd = tw_keep_descriptors_free(tw_procfs_open(tid, "mem", O_RDWR));
	process->scanned = tw_session_now(session);
	return process;
}

struct tw_task *tw_lifecycle_add_task(struct tw_session *session, struct tw_process *process,
				      int32_t tid, struct tw_error *err)
{
	struct tw_task *task = calloc(1, sizeof(*task));
	if (!task || !tw_vec_reserve(&session->tracee.tasks, session->tracee.tasks.len + 1) ||
	    !tw_map_set(&session->tracee.task_by_tid, tid, (uintptr_t)task)) {
		free(task);
		(void)tw_fail_memory(err);
		return NULL;
	}
	*task = (struct tw_task){ .tid = tid,
				  .process = process,
				  .born = process->begun ? tw_session_now(session)
							 : process->scanned,
				  .index = session->tracee.tasks.len };
	session->tracee.tasks.items[session->tracee.tasks.len++] = task;
	process->threads_alive++;
	tw_procfs_name(tid, task->name);
	return task;
}

bool tw_lifecycle_begin_process(struct tw_snapshots *snapshots, struct tw_task *task,
				struct tw_process *parent, struct tw_error *err)
{
	struct tw_process *process = task->process;
	struct tw_stamp stamp = { process->pid, process->pid, task->born };
	if (parent)
		tw_writer_fork(snapshots->session->writer, stamp, parent->pid, parent->pid);
	tw_writer_comm(snapshots->session->writer, stamp, task->name, !parent);
	tw_modules_write(snapshots->modules, process);
	process->begun = true;
	snapshots->forks += parent != NULL;
	return tw_try_notify(snapshots->session, follow->process_begin, task, parent, err);
}

bool tw_lifecycle_begin_task(struct tw_snapshots *snapshots, struct tw_task *task,
			     struct tw_error *err)
{
	tw_snapshots_trim_backlog(snapshots);
	task->begun = true;
	task->paused = snapshots->session->by_region;
	return tw_try_notify(snapshots->session, follow->thread_begin, task, err);
}

static void free_task(struct tw_snapshots *snapshots, struct tw_task *task)
{
	struct tw_session *session = snapshots->session;
	if (task->begun)
		tw_notify(session, follow->thread_free, task);
	tw_capture_seal(&snapshots->backlog, task, 0);
	struct tw_task *last = session->tracee.tasks.items[--session->tracee.tasks.len];
	last->index = task->index;
	session->tracee.tasks.items[task->index] = last;
	tw_map_remove(&session->tracee.task_by_tid, task->tid);
	task->process->threads_alive--;
	tw_vec_free(&task->holds);
	free(task->call);
	free(task);
}

bool tw_lifecycle_end_task(struct tw_triggers *triggers, struct tw_task *task, uint64_t tsc,
			   enum tw_reason reason, struct tw_error *err)
{
	bool saved = true;
	if (task->begun) {
		task->exited = true;
		task->exit_tsc = tsc;
		tw_notify(triggers->session, follow->thread_end, task);
		saved = tw_triggers_thread_end(triggers, task, reason, err) &&
			(task->paused ||
			 tw_snapshots_save_exited(triggers->snapshots, task, err)) &&
			tw_modules_catch_up(triggers->snapshots->modules, err);
	}
	free_task(triggers->snapshots, task);
	return saved;
}

void tw_lifecycle_free_process(struct tw_session *session, struct tw_process *process)
{
	if (process->begun)
		tw_notify(session, follow->process_end, process);
	size_t index = session->tracee.processes.len - 1;
	while (session->tracee.processes.items[index] != process)
		index--;
	session->tracee.processes.items[index] = *tw_vec_last(&session->tracee.processes);
	session->tracee.processes.len--;
	tw_vec_free(&process->breakpoints);
	tw_vec_each(module, &process->modules)
		free(*module);
	tw_vec_free(&process->modules);
	tw_close_fd(&process->memory_fd);
	free(process);
}

void tw_lifecycle_free(struct tw_snapshots *snapshots)
{
	struct tw_session *session = snapshots->session;
	while (session->tracee.tasks.len)
		free_task(snapshots, *tw_vec_last(&session->tracee.tasks));
	while (session->tracee.processes.len)
		tw_lifecycle_free_process(session, *tw_vec_last(&session->tracee.processes));
	tw_vec_free(&session->tracee.tasks);
	tw_vec_free(&session->tracee.processes);
	tw_map_free(&session->tracee.task_by_tid);
	tw_vec_each(report, &session->tracee.mapped)
		free((char *)report->area.name);
	tw_vec_free(&session->tracee.mapped);
}
