#include "collector/ptrace/guardian/resume.h"

#include "collector/ptrace/guardian/stepping.h"

static void run(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	if ((tracee->mode.stepped || tracee->stepping_over) && tracee->memory &&
	    tracee->memory->fd >= 0) {
		tw_stepping_run(tracer, tracee, signal);
		return;
	}
	tw_stepping_leave(tracee);
	tw_lwp_set_breakpoints(tracee, tracee->mode.breakpoints);
	tw_tracer_restart(tracer, tracee, PTRACE_CONT, signal);
}

static void stay_group_stopped(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (!tracee->at_event_stop)
		tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	tw_tracer_restart(tracer, tracee, tracee->at_event_stop ? PTRACE_LISTEN : PTRACE_CONT, 0);
}

// Finishes the system call or delivers the signal. If the tracee is needed stopped, it is
// interrupted before its next instruction; any stop consumes an earlier PTRACE_INTERRUPT.
static void continue_to_next_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	if (tracer->all_stopped || tracer->detaching || tracee->has_event || tracee->mode_changed ||
	    tracee->group_stopped)
		tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	if (!tracee->in_syscall)
		run(tracer, tracee, signal);
	else if (tracee->pending == TW_PENDING_SYSCALL_EXIT)
		tw_tracer_restart(tracer, tracee, PTRACE_SYSCALL, 0);
	else
		tw_tracer_restart(tracer, tracee, PTRACE_CONT, 0);
}

static void detach(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tw_stepping_leave(tracee);
	tw_lwp_set_breakpoints(tracee, NULL);
	tw_affinity_restore(&tracer->affinity);
	if (tw_ptrace(PTRACE_DETACH, tracee->tid, 0, 0) == 0)
		tw_tracer_remove(tracer, tracee);
	else
		tw_tracer_set_state(tracer, tracee, TW_LWP_RUNNING);
}

void tw_tracer_proceed(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	if (signal || tracee->in_syscall) {
		continue_to_next_stop(tracer, tracee, signal);
	} else if (tracer->detaching) {
		detach(tracer, tracee);
	} else if (tracee->has_event) {
		tw_tracer_report(tracer, tracee);
	} else if (tracee->stepping_over) {
		run(tracer, tracee, 0);
	} else if (tracee->memory && !tracee->reported && !tracer->all_stopped) {
		tracee->mode_changed = false;
		if (tracee->group_stopped)
			stay_group_stopped(tracer, tracee);
		else
			run(tracer, tracee, 0);
	}
}

void tw_tracer_resume_all(struct tw_tracer *tracer)
{
	tracer->all_stopped = false;
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->state == TW_LWP_STOPPED)
			tw_tracer_proceed(tracer, tw_lwp_of(slot), 0);
}
