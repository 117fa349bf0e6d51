#include "collector/ptrace/guardian/reaping.h"

#include "collector/ptrace/guardian/signals.h"
#include "collector/ptrace/procfs.h"

#include <sys/syscall.h>
#include <sys/wait.h>

// Long enough for a short-lived child to end. Each system call costs two stops meanwhile.
#define WATCH_NS (100 * TW_MS)

// The kernel chooses the thread that forked, unless that is stopped or has a signal already.
static bool waits_for_children(const struct tw_lwp *parent)
{
	long call = tw_lwp_current_syscall(parent);
	return (call == SYS_wait4 || call == SYS_waitid) &&
	       tw_procfs_state(parent->tid, NULL) == 'S';
}

// One that is stepped or parked is seen to leave its system call anyway.
static bool is_unwatched(const struct tw_lwp *tracee)
{
	return tracee->state == TW_LWP_RUNNING && !tracee->group_stopped &&
	       tracee->pending == TW_PENDING_NONE && !tw_lwp_is_parked(tracee);
}

static const struct tw_lwp *one_of_several_threads(const struct tw_tracer *tracer, int32_t pid)
{
	size_t count = 0;
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->pid == pid && ++count > 1)
			return tw_lwp_of(slot);
	return NULL;
}

// A handler would end a system call early in an untraced program too.
static bool interrupt_if_at_risk(const struct tw_tracer *tracer, int32_t pid)
{
	const struct tw_lwp *thread = one_of_several_threads(tracer, pid);
	if (!thread || tw_signal_has_handler(thread, SIGCHLD))
		return false;
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->pid == pid && is_unwatched(tw_lwp_of(slot)))
			tw_lwp_interrupt(tw_lwp_of(slot));
	return true;
}

static void prepare_for_sigchld(struct tw_tracer *tracer, int32_t child)
{
	const struct tw_lwp *killed = tw_tracer_find(tracer, child); // it had no exit stop
	int32_t parent_tid = killed ? killed->parent_tid : tw_reap_take_parent(tracer, child);
	struct tw_lwp *parent = tw_tracer_find(tracer, parent_tid);
	uint64_t pid;
	if (!parent_tid || (parent && waits_for_children(parent)) ||
	    !tw_procfs_status(child, "PPid", 10, &pid))
		return;
	if (parent)
		tw_lwp_sample_sleep(parent);
	interrupt_if_at_risk(tracer, (int32_t)pid);
}

void tw_reap_expect_untraced(struct tw_tracer *tracer, int32_t pid)
{
	bool has_children = false;
	tw_map_each(slot, &tracer->by_tid)
		has_children |=
			tw_lwp_of(slot)->pid == pid && tw_lwp_check_children(tw_lwp_of(slot));
	if (has_children && interrupt_if_at_risk(tracer, pid))
		tracer->watch_until = tw_guardian_clock() + WATCH_NS;
}

int32_t tw_reap(struct tw_tracer *tracer, int32_t tid, int *status, int options)
{
	if (tracer->by_tid.len < 2 && !tracer->zombies.len)
		return waitpid(tid, status, options | __WALL);
	siginfo_t next = { 0 };
	if (waitid(tid > 0 ? P_PID : P_ALL, tid, &next, options | WEXITED | WNOWAIT | __WALL) != 0)
		return -1;
	if (!next.si_pid)
		return 0;
	if (next.si_code != CLD_TRAPPED)
		prepare_for_sigchld(tracer, next.si_pid);
	return waitpid(next.si_pid, status, WNOHANG | __WALL);
}

void tw_reap_later(struct tw_tracer *tracer, int32_t tid, int32_t parent_tid)
{
	bool stays = parent_tid && tw_map_set(&tracer->zombies, tid, parent_tid);
	tw_ptrace(stays ? PTRACE_CONT : PTRACE_DETACH, tid, 0, 0);
}

int32_t tw_reap_take_parent(struct tw_tracer *tracer, int32_t pid)
{
	const uint64_t *found = tw_map_find(&tracer->zombies, pid);
	int32_t parent_tid = found ? (int32_t)*found : 0;
	tw_map_remove(&tracer->zombies, pid);
	return parent_tid;
}
