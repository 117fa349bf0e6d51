#include "collector/ptrace/guardian/tracer.h"

#include <sys/socket.h>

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
	tracer->running++;
	return tracee;
}

void tw_tracer_remove(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tw_tracer_set_state(tracer, tracee, TW_LWP_STOPPED);
	tw_tracer_set_reported(tracer, tracee, false);
	tw_map_remove(&tracer->by_tid, tracee->tid);
	tw_memory_release(tracee->memory);
	free(tracee);
}

void tw_tracer_set_state(struct tw_tracer *tracer, struct tw_lwp *tracee, enum tw_lwp_state state)
{
	tracer->running += (state == TW_LWP_RUNNING) - (tracee->state == TW_LWP_RUNNING);
	tracee->state = state;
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

static void set_debug_register(const struct tw_lwp *tracee, size_t number, uint64_t value)
{
	tw_ptrace(PTRACE_POKEUSER, tracee->tid, offsetof(struct user, u_debugreg) + number * 8,
		  value);
}

void tw_lwp_set_breakpoints(struct tw_lwp *tracee, const uint64_t *addresses)
{
	uint64_t dr7 = 0;
	for (size_t i = 0; addresses && i < TW_DEBUG_REGISTERS; i++) {
		if (!addresses[i])
			continue;
		dr7 |= 1ull << (2 * i); // enabled; zero type and length bits mean execution
		if (tracee->debug_addresses[i] != addresses[i])
			set_debug_register(tracee, i, addresses[i]);
		tracee->debug_addresses[i] = addresses[i];
	}
	if (tracee->dr7 != dr7)
		set_debug_register(tracee, 7, dr7);
	tracee->dr7 = dr7;
}

// If tickwise is dead the message is lost, and the main loop will find the socket closed.
static void transmit(const struct tw_tracer *tracer, const struct tw_message *message, size_t body)
{
	send(tracer->socket, message, TW_MESSAGE_HEAD + body, MSG_NOSIGNAL);
}

void tw_tracer_flush(struct tw_tracer *tracer)
{
	if (tracer->steps.count)
		transmit(tracer, &tracer->steps, tracer->steps.count * sizeof(struct tw_step));
	tracer->steps.count = 0;
}

void tw_tracer_send(struct tw_tracer *tracer, const struct tw_message *message, size_t body)
{
	tw_tracer_flush(tracer);
	transmit(tracer, message, body);
}

void tw_lwp_flag_stop(struct tw_lwp *tracee, unsigned flags)
{
	if (!tracee->has_event)
		tracee->event = (struct tw_ptrace_event){ .kind = TW_PTRACE_STOP };
	tracee->event.flags |= flags;
	tracee->has_event = true;
}

void tw_tracer_report(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	struct tw_message message;
	message.kind = TW_MESSAGE_EVENT;
	message.count = 0;
	message.error = 0;
	message.event = tracee->event;
	message.event.pid = tracee->pid;
	message.event.tid = tracee->tid;
	message.event.tsc = tracee->stopped_tsc;
	message.event.ip = tracee->registers.rip;
	message.event.sp = tracee->registers.rsp;
	message.event.args[0] = tracee->registers.rdi;
	message.event.args[1] = tracee->registers.rsi;
	tw_tracer_send(tracer, &message, sizeof(message.event));
	tracee->has_event = false;
	tw_tracer_set_reported(tracer, tracee, true);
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
	tw_ptrace(request, tracee->tid, 0, signal);
	tw_tracer_set_state(tracer, tracee, TW_LWP_RUNNING);
}
