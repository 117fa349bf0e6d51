#include "collector/session/attach.h"

#include "base/cleanup.h"
#include "collector/doctor/obstacles.h"
#include "collector/ptrace/guardian/client.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/tracee.h"
#include "collector/session/events.h"
#include "collector/session/lifecycle.h"
#include "collector/session/modules.h"
#include "collector/triggers/names.h"
#include "collector/triggers/triggers.h"

#include <errno.h>
#include <string.h>

bool tw_join_child(struct tw_run *run, struct tw_child *child, int *exec_error,
		   struct tw_error *err)
{
	run->root = child->pid;
	if (!tw_guardian_call(run->session.guardian, TW_REQUEST_SEIZE_CHILD, child->pid, NULL, 0))
		return tw_obstacle_ptrace(0, errno, err);
	*exec_error = tw_child_release(child);
	if (!*exec_error)
		return true;
	return tw_fail(
		err, TW_NOT_FOUND,
		*exec_error == ENOENT ? "check its name; one in this folder needs ./ before it"
				      : "check that it is a program, and may be executed",
		"cannot run %s: %s", run->session.options->command[0], strerror(*exec_error));
}

// Symbols and debug info can take seconds to read, so that is done while the program still runs.
static bool look_ahead(struct tw_run *run, int32_t tid, struct tw_error *err)
{
	struct tw_process *process = tw_family_add_process(run, run->root, tid, err);
	if (!process)
		return false;
	bool known = tw_modules_scan(run, process, tid, err) &&
		     (!process->modules.len || tw_names_check(run, process, err));
	tw_run_each_recorder(recorder, run) known =
		known && tw_recorder_try(recorder, foresee, process, err);
	tw_family_free_process(run, process);
	return known;
}

static bool begin_stopped(struct tw_run *run, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_tids tids = { 0 };
	if (!tw_tracee_threads(&run->session, &(struct tw_process){ .pid = run->root }, &tids, err))
		return false;
	if (!tids.len)
		return tw_obstacle_ptrace(run->root, ESRCH, err);
	struct tw_process *process = tw_family_add_process(run, run->root, tids.items[0], err);
	if (!process)
		return false;
	process->loaded = true;
	tw_vec_each(tid, &tids)
		if (!tw_family_add_task(run, process, *tid, err))
			return false;
	struct tw_task *leader = tw_session_task(&run->session, run->root);
	struct tw_task *first = leader ? leader : run->session.tasks.items[0];
	if (!tw_modules_scan(run, process, first->tid, err) ||
	    !tw_events_begin_recording(run, first, err))
		return false;
	tw_vec_each(task, &run->session.tasks)
		tw_triggers_send_plan(run, *task);
	return true;
}

bool tw_join_running(struct tw_run *run, int32_t pid, struct tw_error *err)
{
	uint64_t group; // a thread's id will do
	if (!tw_procfs_status(pid, "Tgid", 10, &group))
		return tw_obstacle_ptrace(pid, ESRCH, err);
	run->root = (int32_t)group;
	run->executed = run->program_started = true;
	if (run->root == getpid())
		return tw_fail(err, TW_USAGE, "give another pid", "tickwise cannot trace itself");
	if (!look_ahead(run, pid, err))
		return false;
	if (!tw_guardian_call(run->session.guardian, TW_REQUEST_ATTACH, run->root, NULL, 0))
		return tw_obstacle_ptrace(run->root, errno, err);
	if (!tw_tracee_stop_all(&run->session, err) || !begin_stopped(run, err))
		return false;
	tw_tracee_resume_all(&run->session);
	tw_note(run->session.notes, "recording process %d; Ctrl-C ends the recording", run->root);
	return true;
}
