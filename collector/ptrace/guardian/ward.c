/* ward.c: the table of traced threads, and sending a stopped one on its way. */
#include "collector/ptrace/guardian/ward.h"

#include <sys/socket.h>

struct tw_ward *tw_ward_find(const struct tw_wards *wards, int32_t tid)
{
	const uint64_t *found = tw_map_find(&wards->by_tid, tid);
	return found ? (struct tw_ward *)(uintptr_t)*found : NULL;
}

struct tw_ward *tw_ward_add(struct tw_wards *wards, int32_t tid)
{
	struct tw_ward *ward = calloc(1, sizeof(*ward));
	if (!ward || !tw_map_set(&wards->by_tid, tid, (uintptr_t)ward)) {
		free(ward);
		return NULL;
	}
	ward->tid = tid;
	wards->running++;
	return ward;
}

void tw_ward_remove(struct tw_wards *wards, struct tw_ward *ward)
{
	tw_ward_set_state(wards, ward, TW_WARD_STOPPED);
	tw_ward_set_awaited(wards, ward, false);
	tw_map_remove(&wards->by_tid, ward->tid);
	tw_memory_drop(ward->memory);
	free(ward);
}

void tw_ward_set_state(struct tw_wards *wards, struct tw_ward *ward, enum tw_ward_state state)
{
	wards->running += (state == TW_WARD_RUNNING) - (ward->state == TW_WARD_RUNNING);
	ward->state = state;
	if (state != TW_WARD_RUNNING && wards->stepping == ward->tid)
		wards->stepping = 0;
}

void tw_ward_set_awaited(struct tw_wards *wards, struct tw_ward *ward, bool awaited)
{
	wards->awaited += awaited - ward->awaited;
	ward->awaited = awaited;
}

void tw_ward_store_registers(const struct tw_ward *ward)
{
	ptrace(PTRACE_SETREGS, ward->tid, NULL, &ward->registers);
}

static void set_debug_register(const struct tw_ward *ward, size_t number, uint64_t value)
{
	tw_ptrace(PTRACE_POKEUSER, ward->tid, offsetof(struct user, u_debugreg) + number * 8,
		  value);
}

void tw_ward_arm(struct tw_ward *ward, const uint64_t addresses[TW_DEBUG_REGISTERS])
{
	uint64_t control = 0;
	for (size_t i = 0; addresses && i < TW_DEBUG_REGISTERS; i++) {
		if (!addresses[i])
			continue;
		control |= 1ull << (2 * i); // enabled; zero type and length bits mean execution
		if (ward->armed[i] != addresses[i])
			set_debug_register(ward, i, addresses[i]);
		ward->armed[i] = addresses[i];
	}
	if (ward->control != control)
		set_debug_register(ward, 7, control);
	ward->control = control;
}

// If tickwise is dead the message is lost, and the main loop will find the socket closed.
static void transmit(const struct tw_wards *wards, const struct tw_message *message, size_t body)
{
	send(wards->socket, message, TW_MESSAGE_HEAD + body, MSG_NOSIGNAL);
}

void tw_wards_flush(struct tw_wards *wards)
{
	if (wards->steps.count)
		transmit(wards, &wards->steps, wards->steps.count * sizeof(struct tw_step));
	wards->steps.count = 0;
}

void tw_wards_send(struct tw_wards *wards, const struct tw_message *message, size_t body)
{
	tw_wards_flush(wards);
	transmit(wards, message, body);
}

void tw_ward_flag_stop(struct tw_ward *ward, unsigned flags)
{
	if (!ward->has_news)
		ward->news = (struct tw_ptrace_event){ .kind = TW_PTRACE_STOP };
	ward->news.flags |= flags;
	ward->has_news = true;
}

void tw_ward_report(struct tw_wards *wards, struct tw_ward *ward)
{
	struct tw_message message;
	message.kind = TW_MESSAGE_EVENT;
	message.count = 0;
	message.error = 0;
	message.event = ward->news;
	message.event.pid = ward->pid;
	message.event.tid = ward->tid;
	message.event.tsc = ward->stopped_tsc;
	message.event.ip = ward->registers.rip;
	message.event.sp = ward->registers.rsp;
	message.event.args[0] = ward->registers.rdi;
	message.event.args[1] = ward->registers.rsi;
	tw_wards_send(wards, &message, sizeof(message.event));
	ward->has_news = false;
	tw_ward_set_awaited(wards, ward, true);
}

// A failure means that the thread was killed, which wait will tell.
void tw_ward_continue(struct tw_wards *wards, struct tw_ward *ward, enum __ptrace_request request,
		      int signal)
{
	if (request == PTRACE_SINGLESTEP && !signal) {
		tw_ward_keep_near(wards, ward);
		wards->stepping = ward->tid;
	} else {
		tw_wards_unpin(wards);
	}
	tw_ptrace(request, ward->tid, 0, signal);
	tw_ward_set_state(wards, ward, TW_WARD_RUNNING);
}

static void run(struct tw_wards *wards, struct tw_ward *ward, int signal)
{
	if ((ward->plan.stepped || ward->stepping_over) && ward->memory && ward->memory->fd >= 0) {
		tw_stepping_run(wards, ward, signal);
		return;
	}
	tw_stepping_leave(ward);
	tw_ward_arm(ward, ward->plan.breakpoints);
	tw_ward_continue(wards, ward, PTRACE_CONT, signal);
}

static void stay_job_stopped(struct tw_wards *wards, struct tw_ward *ward)
{
	if (!ward->at_event_stop)
		tw_ptrace(PTRACE_INTERRUPT, ward->tid, 0, 0);
	tw_ward_continue(wards, ward, ward->at_event_stop ? PTRACE_LISTEN : PTRACE_CONT, 0);
}

// Finishes the system call or delivers the signal. If the thread is wanted, it stops again before
// it runs an instruction: every stop uses up an earlier interrupt, so that takes a new one.
static void move_on(struct tw_wards *wards, struct tw_ward *ward, int signal)
{
	if (wards->holding || ward->has_news || ward->replanned || ward->job_stopped)
		tw_ptrace(PTRACE_INTERRUPT, ward->tid, 0, 0);
	if (!ward->in_syscall)
		run(wards, ward, signal);
	else if (ward->errand == TW_ERRAND_LEAVE_KERNEL)
		tw_ward_continue(wards, ward, PTRACE_SYSCALL, 0);
	else
		tw_ward_continue(wards, ward, PTRACE_CONT, 0);
}

static void let_go(struct tw_wards *wards, struct tw_ward *ward)
{
	tw_stepping_leave(ward);
	tw_ward_arm(ward, NULL);
	tw_wards_unpin(wards);
	if (tw_ptrace(PTRACE_DETACH, ward->tid, 0, 0) == 0)
		tw_ward_remove(wards, ward);
	else
		tw_ward_set_state(wards, ward, TW_WARD_RUNNING);
}

void tw_ward_proceed(struct tw_wards *wards, struct tw_ward *ward, int signal)
{
	if (signal || ward->in_syscall) {
		move_on(wards, ward, signal);
	} else if (wards->detaching) {
		let_go(wards, ward);
	} else if (ward->has_news) {
		tw_ward_report(wards, ward);
	} else if (ward->stepping_over) {
		run(wards, ward, 0);
	} else if (ward->memory && !ward->awaited && !wards->holding) {
		ward->replanned = false;
		if (ward->job_stopped)
			stay_job_stopped(wards, ward);
		else
			run(wards, ward, 0);
	}
}
