#include "collector/session/lifecycle.h"

#include "base/cleanup.h"
#include "collector/ptrace/procfs.h"
#include "collector/session/modules.h"
#include "collector/triggers/breakpoints.h"
#include "collector/triggers/triggers.h"

#include <fcntl.h>

struct tw_process *tw_family_add_process(struct tw_run *run, int32_t pid, int32_t tid,
					 struct tw_error *err)
{
	struct tw_process *process = calloc(1, sizeof(*process));
	if (!process || !tw_vec_push(&run->session.processes, process)) {
		free(process);
		(void)tw_fail_memory(err);
		return NULL;
	}
	process->pid = pid;
	process->memory_fd = tw_procfs_open(tid, "mem", O_RDWR);
	process->scanned = tw_run_now(run);
	return process;
}

struct tw_task *tw_family_add_task(struct tw_run *run, struct tw_process *process, int32_t tid,
				   struct tw_error *err)
{
	struct tw_task *task = calloc(1, sizeof(*task));
	if (!task || !tw_vec_reserve(&run->session.tasks, run->session.tasks.len + 1) ||
	    !tw_map_set(&run->task_by_tid, tid, (uintptr_t)task)) {
		free(task);
		(void)tw_fail_memory(err);
		return NULL;
	}
	*task = (struct tw_task){ .tid = tid,
				  .process = process,
				  .born = process->begun ? tw_run_now(run) : process->scanned,
				  .index = run->session.tasks.len };
	run->session.tasks.items[run->session.tasks.len++] = task;
	process->threads_alive++;
	tw_procfs_name(tid, task->name);
	return task;
}

struct tw_process *tw_family_find(const struct tw_run *run, int32_t pid)
{
	const struct tw_task *leader = tw_session_task(&run->session, pid);
	if (leader)
		return leader->process;
	tw_vec_each(process, &run->session.processes)
		if ((*process)->pid == pid)
			return *process;
	return NULL;
}

bool tw_family_begin_process(struct tw_run *run, struct tw_task *task, struct tw_process *parent,
			     struct tw_error *err)
{
	struct tw_process *process = task->process;
	struct tw_stamp stamp = { process->pid, process->pid, task->born };
	if (parent)
		tw_writer_fork(run->session.writer, stamp, parent->pid, parent->pid);
	tw_writer_comm(run->session.writer, stamp, task->name, !parent);
	tw_modules_write(run, process);
	process->begun = true;
	run->forks += parent != NULL;
	tw_run_each_recorder(recorder, run) if (!tw_recorder_try(recorder, process_begin, task,
								 parent, err)) return false;
	return true;
}

bool tw_family_begin_task(struct tw_run *run, struct tw_task *task, struct tw_error *err)
{
	tw_snapshots_make_room(run);
	task->begun = true;
	task->paused = run->by_region;
	tw_run_each_recorder(recorder, run) if (!tw_recorder_try(recorder, thread_begin, task,
								 err)) return false;
	return true;
}

static void free_task(struct tw_run *run, struct tw_task *task)
{
	tw_run_each_recorder(recorder, run) if (task->begun && recorder->ops->thread_free)
		recorder->ops->thread_free(recorder, task);
	tw_capture_seal(&run->snapshots.carried, task, 0);
	struct tw_task *last = run->session.tasks.items[--run->session.tasks.len];
	last->index = task->index;
	run->session.tasks.items[task->index] = last;
	tw_map_remove(&run->task_by_tid, task->tid);
	task->process->threads_alive--;
	tw_vec_free(&task->holds);
	free(task->call);
	free(task);
}

bool tw_family_end_task(struct tw_run *run, struct tw_task *task, enum tw_reason reason,
			struct tw_error *err)
{
	bool saved = true;
	if (task->begun) {
		task->exited = true;
		tw_run_each_recorder(recorder, run) if (recorder->ops->thread_end)
			recorder->ops->thread_end(recorder, task);
		saved = tw_triggers_thread_end(run, task, reason, err) &&
			(task->paused || tw_snapshots_carry(run, task, err));
	}
	free_task(run, task);
	return saved;
}

void tw_family_free_process(struct tw_run *run, struct tw_process *process)
{
	tw_run_each_recorder(recorder, run) if (process->begun && recorder->ops->process_end)
		recorder->ops->process_end(recorder, process);
	size_t index = run->session.processes.len - 1;
	while (run->session.processes.items[index] != process)
		index--;
	run->session.processes.items[index] = *tw_vec_last(&run->session.processes);
	run->session.processes.len--;
	tw_breakpoints_free(process);
	tw_modules_free(process);
	tw_close_fd(&process->memory_fd);
	free(process);
}

void tw_family_free(struct tw_run *run)
{
	while (run->session.tasks.len)
		free_task(run, *tw_vec_last(&run->session.tasks));
	while (run->session.processes.len)
		tw_family_free_process(run, *tw_vec_last(&run->session.processes));
	tw_vec_free(&run->session.tasks);
	tw_vec_free(&run->session.processes);
	tw_map_free(&run->task_by_tid);
}
