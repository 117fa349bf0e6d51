#include "collector/ptrace/guardian/resume.h"

#include "collector/ptrace/detour.h"
#include "collector/ptrace/guardian/departure.h"
#include "collector/ptrace/guardian/handlers.h"
#include "collector/ptrace/guardian/invalidate.h"
#include "collector/ptrace/guardian/restart.h"
#include "collector/ptrace/guardian/stepping.h"

static void run(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	tw_lwp_drop_inherited_gs(tracee);
	bool translates = tracee->memory && tracee->memory->translation && !tracee->leaving;
	// A new thread that runs before tickwise has set it up may change code, or set a limit.
	tracee->shows_syscalls =
		!tracee->mode.stepped &&
		((translates && tracee->awaits_setup) || tw_guardian_clock() < tracer->watch_until);
	if (!signal && tracee->must_shrink && !tracee->stepping_over) {
		tracee->must_shrink = false;
		if (translates && tw_vec_push(&tracer->awaiting_memory, tracee->tid))
			return;
	}
	if (!signal && tw_restart_resume(tracer, tracee))
		return;
	if (tracee->memory && ((tracee->mode.stepped && tracee->memory->own_fd >= 0) ||
			       (tracee->stepping_over && tw_memory_fd(tracee->memory) >= 0))) {
		tw_stepping_run(tracer, tracee, signal);
		return;
	}
	tw_stepping_leave(tracee);
	tw_invalidate_unwatched(tracer, tracee);
	int error = tw_lwp_set_breakpoints(tracee, tracee->mode.breakpoints);
	if (error && !signal && !tracee->debug_refused) {
		tracee->debug_refused = true;
		tw_lwp_flag_stop(tracee, TW_STOP_NO_DEBUG_REGISTERS);
		tracee->event.status = error;
		tw_tracer_report(tracer, tracee);
		return;
	}
	tw_tracer_restart(tracer, tracee, PTRACE_CONT, signal);
}

static void stay_group_stopped(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (!tracee->at_event_stop)
		tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	tw_tracer_restart(tracer, tracee, tracee->at_event_stop ? PTRACE_LISTEN : PTRACE_CONT, 0);
}

static bool needs_another_stop(const struct tw_tracer *tracer, const struct tw_lwp *tracee)
{
	if (tracee->held || tracee->has_event || (tracee->leaving && !tracee->disarmed))
		return true;
	return !tw_lwp_is_parked(tracee) &&
	       (tracee->memory == tracer->quiesced || tracee->mode_changed || tracee->due.len ||
		tracee->group_stopped || tracee->leaving ||
		tracee->restart.phase == TW_RESTART_DUE);
}

// Finishes the system call or delivers the signal. If the tracee is needed stopped, it is
// interrupted before its next instruction; any stop consumes an earlier PTRACE_INTERRUPT.
static void continue_to_next_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	if (needs_another_stop(tracer, tracee))
		tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	if (!tracee->in_syscall)
		run(tracer, tracee, signal);
	else if (tracee->pending == TW_PENDING_SYSCALL_EXIT || tw_lwp_is_parked(tracee))
		tw_tracer_restart(tracer, tracee, PTRACE_SYSCALL, 0);
	else
		tw_tracer_restart(tracer, tracee, PTRACE_CONT, 0);
}

static void leave(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tw_stepping_leave(tracee);
	tw_lwp_set_breakpoints(tracee, NULL);
	if (!tw_departure_prepare(tracer, tracee))
		return;
	tw_lwp_drop_inherited_gs(tracee);
	tw_affinity_restore(&tracer->affinity);
	tw_tracer_set_reported(tracer, tracee, false);
	tracee->mode = (struct tw_thread_mode){ 0 };
	tracee->has_event = tracee->held = tracee->shows_syscalls = false;
	tracee->disarmed = true;
	tracee->waits_to_give_back = tw_departure_must_wait(tracer, tracee);
	tracee->waits_for_parents = tw_departure_awaits_parents(tracer, tracee);
	bool waits = tracee->waits_to_give_back || tracee->waits_for_parents;
	if ((waits || !tw_restart_hand_back(tracee)) && tw_restart_resume(tracer, tracee))
		return;
	if (waits && tracee->group_stopped) {
		stay_group_stopped(tracer, tracee);
		return;
	}
	// A signal that is not to be delivered can be dropped only at its stop.
	if (tracee->drops_sigpipe || waits)
		tw_tracer_restart(tracer, tracee, PTRACE_CONT, 0);
	else if (tw_ptrace(PTRACE_DETACH, tracee->tid, 0, 0) == 0)
		tw_tracer_remove(tracer, tracee);
	else
		tw_tracer_set_state(tracer, tracee, TW_LWP_RUNNING);
}

struct detour_job {
	struct tw_lwp *tracee;
	const struct tw_detours *detours;
};

// A tw_detour_fn. A handler that is under way may have yet to look at its context.
static uint64_t find_detour(void *context, uint64_t address, uint64_t frame)
{
	const struct detour_job *job = context;
	uint64_t to = tw_detours_find(job->detours, address);
	return to && frame && tw_handlers_adopt(job->tracee, frame, address, to) ? 0 : to;
}

void tw_lwp_make_detours(struct tw_lwp *tracee)
{
	tw_vec_each(detours, &tracee->due)
		if (tw_detour_thread(tracee->tid, tw_memory_fd(tracee->memory), &tracee->registers,
				     find_detour, &(struct detour_job){ tracee, *detours }))
			tw_lwp_store_registers(tracee);
	tw_lwp_forget_detours(tracee);
}

void tw_tracer_proceed(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	if (!tracee->in_syscall)
		tw_lwp_make_detours(tracee);
	if (signal || tracee->in_syscall) {
		continue_to_next_stop(tracer, tracee, signal);
	} else if (tracee->leaving) {
		leave(tracer, tracee);
	} else if (tracee->has_event) {
		tw_tracer_report(tracer, tracee);
	} else if (tracee->stepping_over) {
		run(tracer, tracee, 0);
	} else if (tracee->memory && !tracee->reported && !tracee->held &&
		   tracee->memory != tracer->quiesced) {
		tracee->mode_changed = false;
		if (tracee->group_stopped)
			stay_group_stopped(tracer, tracee);
		else
			run(tracer, tracee, 0);
	}
}
