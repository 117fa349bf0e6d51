#include "collector/ptrace/guardian/tracer.h"

#include "collector/ptrace/procfs.h"

#include <errno.h>

struct tw_lwp *tw_tracer_find(const struct tw_tracer *tracer, int32_t tid)
{
	const uint64_t *found = tw_map_find(&tracer->by_tid, tid);
	return found ? (struct tw_lwp *)(uintptr_t)*found : NULL;
}

struct tw_lwp *tw_tracer_add(struct tw_tracer *tracer, int32_t tid)
{
	struct tw_lwp *tracee = tw_tracer_find(tracer, tid);
	if (tracee)
		return tracee;
	tracee = calloc(1, sizeof(*tracee));
	if (!tracee || !tw_map_set(&tracer->by_tid, tid, (uintptr_t)tracee)) {
		free(tracee);
		return NULL;
	}
	tracee->tid = tid;
	tracee->held_at = tw_guardian_clock();
	return tracee;
}

void tw_tracer_remove(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tw_tracer_set_state(tracer, tracee, TW_LWP_STOPPED);
	tw_tracer_set_reported(tracer, tracee, false);
	tw_map_remove(&tracer->by_tid, tracee->tid);
	if (tracee->memory && tracee->memory->own_fd < 0 && tracee->memory->tid == tracee->tid)
		tw_map_each(slot, &tracer->by_tid)
			if (tw_lwp_of(slot)->memory == tracee->memory)
				tracee->memory->tid = tw_lwp_of(slot)->tid;
	tw_memory_release(tracee->memory);
	tw_lwp_forget_detours(tracee);
	free(tracee);
}

void tw_tracer_set_state(struct tw_tracer *tracer, struct tw_lwp *tracee, enum tw_lwp_state state)
{
	tracee->state = state;
	tracee->sleep.interrupted = false;
	if (state != TW_LWP_RUNNING && tracer->stepping == tracee->tid)
		tracer->stepping = 0;
}

void tw_tracer_set_reported(struct tw_tracer *tracer, struct tw_lwp *tracee, bool reported)
{
	tracer->reported += reported - tracee->reported;
	tracee->reported = reported;
}

void tw_lwp_store_registers(const struct tw_lwp *tracee)
{
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, &tracee->registers);
}

bool tw_lwp_needs_sleep_sample(const struct tw_lwp *tracee)
{
	bool knows_deadline =
		tracee->restart.phase == TW_RESTART_PARKED && !tracee->restart.left.timeout_renews;
	return tracee->state == TW_LWP_RUNNING && !tracee->mode.stepped && !knows_deadline;
}

void tw_lwp_sample_sleep(struct tw_lwp *tracee)
{
	if (tw_lwp_needs_sleep_sample(tracee))
		tw_sleep_sample(&tracee->sleep, tracee->tid);
}

void tw_lwp_interrupt(struct tw_lwp *tracee)
{
	tw_lwp_sample_sleep(tracee);
	tw_lwp_interrupt_sampled(tracee);
}

void tw_lwp_interrupt_sampled(struct tw_lwp *tracee)
{
	tracee->sleep.interrupted = true;
	tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
}

long tw_lwp_current_syscall(const struct tw_lwp *tracee)
{
	char text[16], *end;
	tw_procfs_read(tracee->tid, "syscall", text, sizeof(text));
	long number = strtol(text, &end, 10);
	return end == text ? TW_NOT_BLOCKED : number;
}

bool tw_lwp_check_children(struct tw_lwp *tracee)
{
	char first[2];
	tracee->is_parent |= tw_procfs_read(tracee->tid, "children", first, sizeof(first)) > 0;
	return tracee->is_parent;
}

// Gives 0 or an errno. A thread that was killed needs no breakpoints.
static int set_debug_register(const struct tw_lwp *tracee, size_t number, uint64_t value,
			      uint64_t *as_written)
{
	size_t offset = offsetof(struct user, u_debugreg) + number * sizeof(uint64_t);
	if (*as_written != value && tw_ptrace(PTRACE_POKEUSER, tracee->tid, offset, value) != 0)
		return errno == ESRCH ? 0 : errno;
	*as_written = value;
	return 0;
}

int tw_lwp_set_breakpoints(struct tw_lwp *tracee, const uint64_t *addresses)
{
	uint64_t dr7 = 0;
	int error = 0;
	for (size_t i = 0; addresses && !error && i < TW_DEBUG_REGISTERS; i++) {
		if (!addresses[i])
			continue;
		error = set_debug_register(tracee, i, addresses[i], &tracee->debug_addresses[i]);
		if (!error)
			dr7 |= 1ull << (2 * i); // zero type and length bits mean execution
		else if (error == EINVAL)
			error = 0; // not an address in user space, so it is never reached
	}
	if (!error)
		error = set_debug_register(tracee, 7, dr7, &tracee->dr7);
	if (error)
		set_debug_register(tracee, 7, 0, &tracee->dr7);
	return error;
}

void tw_lwp_drop_inherited_gs(struct tw_lwp *tracee)
{
	if (tracee->inherited_gs && tracee->registers.gs_base == tracee->given_gs) {
		tracee->registers.gs_base = 0;
		tw_lwp_store_registers(tracee);
	}
	tracee->inherited_gs = false;
}

void tw_lwp_forget_detours(struct tw_lwp *tracee)
{
	tw_vec_each(detours, &tracee->due)
		tw_detours_release(detours);
	tw_vec_free(&tracee->due);
}

void tw_tracer_flush(struct tw_tracer *tracer)
{
	if (tracer->steps.settings.translates)
		tw_map_each(slot, &tracer->by_tid)
			if (tw_lwp_of(slot)->pending == TW_PENDING_TRANSLATED)
				tw_log_collect(tw_lwp_of(slot)->log);
	tw_step_queue_flush(&tracer->steps);
}

void tw_tracer_send(struct tw_tracer *tracer, const struct tw_message *message, size_t body)
{
	tw_tracer_flush(tracer);
	tw_outbox_send(&tracer->outbox, message, TW_MESSAGE_HEAD + body);
}

void tw_lwp_flag_stop(struct tw_lwp *tracee, unsigned flags)
{
	if (!tracee->has_event)
		tracee->event = (struct tw_ptrace_event){ .kind = TW_PTRACE_STOP };
	tracee->event.flags |= flags;
	tracee->has_event = true;
}

void tw_tracer_send_event(struct tw_tracer *tracer, struct tw_ptrace_event *event)
{
	static struct tw_message message = { .kind = TW_MESSAGE_EVENT };
	event->serial = ++tracer->serial;
	message.event = *event;
	tw_tracer_send(tracer, &message, sizeof(message.event));
}

// A tracee that is not to wait is released by a deadline that has passed already.
void tw_tracer_report(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	struct tw_ptrace_event *event = &tracee->event;
	event->pid = tracee->pid;
	event->tid = tracee->tid;
	event->tsc = tracee->stopped_tsc;
	event->clock = tw_guardian_clock();
	event->ip = tracee->registers.rip;
	event->sp = tracee->registers.rsp;
	event->args[0] = tracee->registers.rdi;
	event->args[1] = tracee->registers.rsi;
	event->args[2] = tracee->registers.rdx;
	event->args[3] = tracee->registers.rcx;
	event->args[4] = tracee->registers.r8;
	event->args[5] = tracee->registers.r9;
	event->ret = tracee->registers.rax;
	event->rbx = tracee->registers.rbx;
	event->r14 = tracee->registers.r14;
	tracee->has_event = false;
	tw_tracer_set_reported(tracer, tracee, true);
	bool is_stop = event->kind == TW_PTRACE_STOP;
	if (tracer->detaching || tracer->stalled_at || (tracer->attaching && !is_stop)) {
		event->flags |= TW_EVENT_NOT_HELD;
		tw_tracer_wake_at(tracer, 0);
	}
	if (tracer->detaching || tracee->leaving)
		return;
	if (tracer->stalled_at && is_stop && !(event->flags & TW_STOP_NO_DEBUG_REGISTERS)) {
		tracer->unreported += !!(event->flags & TW_STOP_BREAKPOINT);
		event->serial = UINT64_MAX;
		return;
	}
	tw_tracer_send_event(tracer, event);
	if (event->kind == TW_PTRACE_EXEC)
		tracee->exec_serial = event->serial;
}

// ptrace fails only if the thread was killed, which waitpid will report.
void tw_tracer_restart(struct tw_tracer *tracer, struct tw_lwp *tracee,
		       enum __ptrace_request request, int signal)
{
	if (request == PTRACE_SINGLESTEP && !signal) {
		if (tracer->by_tid.len == 1)
			tw_affinity_step(&tracer->affinity, tracee->tid);
		tracer->stepping = tracee->tid;
	} else {
		tw_affinity_restore(&tracer->affinity);
	}
	if (request == PTRACE_CONT && tw_lwp_stops_at_syscalls(tracee))
		request = PTRACE_SYSCALL;
	tw_ptrace(request, tracee->tid, 0, signal);
	tw_tracer_set_state(tracer, tracee, TW_LWP_RUNNING);
}
