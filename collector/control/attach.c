#include "collector/control/attach.h"

#include "base/cleanup.h"
#include "collector/control/lifecycle.h"
#include "collector/host/diagnose.h"
#include "collector/ptrace/client.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <string.h>

bool tw_attach_child(struct tw_control *control, struct tw_child *child, int *exec_error,
		     struct tw_error *err)
{
	control->root = child->pid;
	if (!tw_guardian_call(control->session->tracee.guardian, TW_REQUEST_SEIZE_CHILD, child->pid,
			      NULL, 0))
		return tw_diagnose_ptrace(0, errno, err);
	*exec_error = tw_child_release(child);
	if (!*exec_error)
		return true;
	return tw_fail(
		err, TW_NOT_FOUND,
		*exec_error == ENOENT ? "check its name; one in this folder needs ./ before it"
				      : "check that it is a program, and may be executed",
		"cannot run %s: %s", control->session->options->command[0], strerror(*exec_error));
}

// Symbols and debug info can take seconds to read, so that is done before the program is traced.
static bool prepare(struct tw_control *control, int32_t tid, struct tw_error *err)
{
	struct tw_process *process =
		tw_lifecycle_add_process(control->session, control->root, tid, err);
	if (!process)
		return false;
	bool ok = tw_modules_scan(control->modules, process, tid, err) &&
		  (!process->modules.len ||
		   tw_names_check(&control->triggers->names, process, err)) &&
		  tw_try_notify(control->session, follow->prepare, process, err);
	tw_lifecycle_free_process(control->session, process);
	return ok;
}

static bool seize(struct tw_guardian *guardian, int32_t pid)
{
	uint64_t own_pid = getpid();
	return tw_guardian_call(guardian, TW_REQUEST_ATTACH, pid, &own_pid, sizeof(own_pid));
}

// A lingering guardian may exit at any moment, and then ours will do.
static bool seize_with_any_guardian(struct tw_tracee *tracee, int32_t pid)
{
	struct tw_guardian *earlier = tw_guardian_take_over(pid);
	if (earlier && seize(earlier, pid)) {
		tw_guardian_shutdown(&tracee->guardian);
		tracee->guardian = earlier;
		return true;
	}
	tw_guardian_shutdown(&earlier);
	return seize(tracee->guardian, pid);
}

// The main thread, or else what is likely the oldest. A young one may end at any moment.
static int32_t longest_lived(const tw_tids *tids, int32_t pid)
{
	int32_t lowest = tids->items[0];
	tw_vec_each(tid, tids) {
		if (*tid == pid)
			return pid;
		lowest = TW_MIN(lowest, *tid);
	}
	return lowest;
}

// The program runs all the while. Threads are stopped one by one, as each needs to be.
static bool begin(struct tw_control *control, struct tw_error *err)
{
	struct tw_session *session = control->session;
	tw_cleanup(tw_vec_free) tw_tids tids = { 0 };
	if (!tw_tracee_threads(&session->tracee, &(struct tw_process){ .pid = control->root },
			       &tids, err))
		return false;
	if (!tids.len)
		return tw_diagnose_ptrace(control->root, ESRCH, err);
	int32_t oldest = longest_lived(&tids, control->root);
	struct tw_process *process = tw_lifecycle_add_process(session, control->root, oldest, err);
	if (!process)
		return false;
	process->loaded = true;
	tw_vec_each(tid, &tids)
		if (!tw_lifecycle_add_task(session, process, *tid, err))
			return false;
	struct tw_task *first = tw_tracee_task(&session->tracee, oldest);
	if (!tw_modules_scan(control->modules, process, first->tid, err) ||
	    !tw_events_begin_recording(control, first, err))
		return false;
	tw_vec_each(task, &session->tracee.tasks)
		tw_triggers_send_mode(&session->tracee, *task);
	return true;
}

// A process that ends takes a moment over it, and any step of an attach may fail first.
static bool blame_exit(struct tw_guardian *guardian, int32_t pid, struct tw_error *err)
{
	enum { TRIES = 20, PAUSE_US = 5000 };
	for (int i = 0; i < TRIES; i++, usleep(PAUSE_US))
		if (!tw_guardian_call(guardian, TW_REQUEST_THREADS, pid, &(uint64_t){ 0 },
				      sizeof(uint64_t)) &&
		    errno == ESRCH)
			return tw_fail(err, TW_NOT_FOUND, "start it with `tickwise run` instead",
				       "process %d ended while tickwise was attaching", pid);
	return false;
}

bool tw_attach_running(struct tw_control *control, int32_t pid, struct tw_error *err)
{
	struct tw_session *session = control->session;
	uint64_t group; // `pid` may be any thread's id
	if (!tw_procfs_status(pid, "Tgid", 10, &group))
		return tw_diagnose_ptrace(pid, ESRCH, err);
	control->root = (int32_t)group;
	control->executed = control->program_started = true;
	if (control->root == getpid())
		return tw_fail(err, TW_USAGE, "give another pid", "tickwise cannot trace itself");
	if (!prepare(control, pid, err))
		return false;
	if (!seize_with_any_guardian(&session->tracee, control->root))
		return tw_diagnose_ptrace(control->root, errno, err);
	if (!begin(control, err))
		return blame_exit(session->tracee.guardian, control->root, err);
	tw_guardian_call(session->tracee.guardian, TW_REQUEST_READY, 0, NULL, 0);
	tw_note(session->notes, "recording process %d; Ctrl-C ends the recording", control->root);
	return true;
}
