#include "collector/ptrace/guardian/stops.h"

#include "base/tsc.h"
#include "collector/ptrace/guardian/delivery.h"
#include "collector/ptrace/guardian/handlers.h"
#include "collector/ptrace/guardian/injected_call.h"
#include "collector/ptrace/guardian/reaping.h"
#include "collector/ptrace/guardian/restart.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/signals.h"
#include "collector/ptrace/guardian/stepping.h"
#include "collector/ptrace/guardian/translated.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

// waitpid(-1) looks at every tracee. With more than this many, it is called only this often.
#define MANY_TRACEES 64
#define SCAN_PERIOD_NS (TW_MS / 2)
#define LOST_PERIOD_NS (20 * TW_MS)
// A thread that starts others faster than tickwise sets them up waits behind this many events.
#define LONGEST_BACKLOG 8

static unsigned long event_message(int32_t tid)
{
	unsigned long value = 0;
	ptrace(PTRACE_GETEVENTMSG, tid, NULL, &value);
	return value;
}

// A fatal signal makes the kernel skip the clone event, though the child lives and is traced.
static void remember_if_forking(struct tw_tracer *tracer, const struct tw_lwp *tracee)
{
	struct user_regs_struct last;
	if (!tracee->memory || ptrace(PTRACE_GETREGS, tracee->tid, NULL, &last) != 0 ||
	    (!tw_syscall_may_fork((long)last.orig_rax) && last.orig_rax != SYS_vfork))
		return;
	tw_memory_release(tracer->dead_forker);
	tracer->dead_forker = tracee->memory;
	tracee->memory->users++;
	memcpy(tracer->dead_forker_handlers, tracee->handlers, sizeof(tracee->handlers));
	tracer->dead_forker_handler_count = tracee->handler_count;
}

static void on_exit_status(struct tw_tracer *tracer, struct tw_lwp *tracee, int status)
{
	bool own = WIFSIGNALED(status) && WTERMSIG(status) == tracee->last_signal;
	tracee->event = (struct tw_ptrace_event){ .kind = TW_PTRACE_EXIT,
						  .flags = own ? TW_EXIT_BY_OWN_SIGNAL : 0,
						  .status = status };
	tracee->stopped_tsc = tw_rdtsc();
	// The process's memory may be gone by the time that tickwise hears of this.
	if (tracee->memory && (tracee->tid == tracee->pid || tracee->memory->users == 1) &&
	    tw_memory_has_lost_patches(tracee->memory))
		tracee->event.flags |= TW_EXIT_LOST_PATCHES;
	tw_procfs_name(tracee->tid, tracee->event.name);
	remember_if_forking(tracer, tracee);
	if (tracee->memory)
		tw_tracer_report(tracer, tracee);
	tw_tracer_remove(tracer, tracee);
}

static uint64_t clone_flags(const struct tw_lwp *parent, int event)
{
	enum { CLONE_32BIT = 120 };
	const struct user_regs_struct *registers = &parent->registers;
	uint64_t first = tw_registers_are_32bit(registers) ? registers->rbx : registers->rdi;
	if (registers->orig_rax == SYS_clone3)
		return tw_ptrace(PTRACE_PEEKDATA, parent->tid, first, 0);
	if (registers->orig_rax == SYS_clone || registers->orig_rax == CLONE_32BIT)
		return first;
	return event == PTRACE_EVENT_VFORK ? CLONE_VM : 0;
}

static bool is_traced(int32_t tid)
{
	siginfo_t info;
	return tid > 0 && waitid(P_PID, tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void inherit_handlers(struct tw_lwp *child, const struct tw_handler *handlers, size_t count)
{
	child->handler_count = child->memory ? count : 0;
	memcpy(child->handlers, handlers, count * sizeof(*handlers));
}

// The child's first stop may come before this or after it.
static void on_clone(struct tw_tracer *tracer, struct tw_lwp *parent, int event)
{
	int32_t tid = (int32_t)event_message(parent->tid);
	struct tw_lwp *child = tw_tracer_find(tracer, tid);
	if (!child && is_traced(tid))
		child = tw_tracer_add(tracer, tid);
	if (!child || child->memory)
		return;
	uint64_t flags = clone_flags(parent, event);
	child->pid = flags & CLONE_THREAD ? parent->pid : tid;
	child->event = (struct tw_ptrace_event){
		.kind = flags & CLONE_THREAD ? TW_PTRACE_THREAD : TW_PTRACE_FORK,
		.flags = flags & CLONE_VM ? TW_FORK_SHARES_MEMORY : 0,
		.parent_pid = parent->pid,
	};
	if (flags & CLONE_VM) {
		child->memory = parent->memory;
		child->memory->users++;
	} else {
		child->memory = tw_memory_open(tid, parent->memory);
		inherit_handlers(child, parent->handlers, parent->handler_count);
	}
	parent->is_parent |= !(flags & CLONE_THREAD);
	child->parent_tid = flags & CLONE_THREAD ? 0 : parent->tid;
	child->given_gs = parent->given_gs;
	child->inherited_gs = parent->given_gs != 0;
	child->leaving = parent->leaving;
	child->awaits_setup = true;
	tw_vec_each(detours, &parent->due)
		(*detours)->users += child->memory && tw_vec_push(&child->due, *detours);
	child->has_event = child->memory != NULL;
	if (child->state == TW_LWP_STOPPED)
		tw_tracer_proceed(tracer, child, 0);
}

void tw_tracer_adopt(struct tw_tracer *tracer, struct tw_lwp *child)
{
	uint64_t pid = child->tid, parent_pid = 0;
	tw_procfs_status(child->tid, "Tgid", 10, &pid);
	tw_procfs_status(child->tid, "PPid", 10, &parent_pid);
	child->pid = (int32_t)pid;
	child->memory = tw_memory_open(child->tid, tracer->dead_forker);
	inherit_handlers(child, tracer->dead_forker_handlers, tracer->dead_forker_handler_count);
	child->event = (struct tw_ptrace_event){ .kind = TW_PTRACE_FORK,
						 .parent_pid = (int32_t)parent_pid };
	child->has_event = true;
	// Its parent's ring buffer is gone, or is another thread's by now.
	if (tracer->dead_forker && tracer->dead_forker->log.len) {
		child->registers.gs_base = 0;
		tw_lwp_store_registers(child);
	}
	child->leaving = !child->memory || (tracer->detaching && !child->memory->log.len);
	tw_tracer_proceed(tracer, child, 0);
}

// A thread that execs takes over the leader's tid, and the old leader's exit may go unreported.
static struct tw_lwp *on_exec(struct tw_tracer *tracer, int32_t pid)
{
	struct tw_lwp *former = tw_tracer_find(tracer, (int32_t)event_message(pid));
	struct tw_lwp *tracee = tw_tracer_add(tracer, pid);
	if (!tracee)
		return NULL;
	struct tw_lwp fresh = { .pid = pid,
				.tid = pid,
				.memory = tw_memory_open(pid, NULL),
				.state = tracee->state,
				.parent_tid =
					tracee->parent_tid ?: tw_reap_take_parent(tracer, pid),
				.leaving = former ? former->leaving : tracee->leaving,
				.exec_serial = UINT64_MAX, // until it is reported
				.mode.starting = true,
				.pending = former ? former->pending : TW_PENDING_NONE,
				.event.kind = TW_PTRACE_EXEC,
				.has_event = true };
	if (former && former != tracee)
		tw_tracer_remove(tracer, former);
	tw_tracer_set_reported(tracer, tracee, false);
	tw_memory_release(tracee->memory);
	tw_lwp_forget_detours(tracee);
	*tracee = fresh;
	return tracee;
}

static bool at_own_trap(struct tw_lwp *tracee)
{
	struct user_regs_struct *registers = &tracee->registers;
	if (!tracee->memory || !tw_map_find(&tracee->memory->traps, registers->rip - 1))
		return false;
	registers->rip--;
	tw_lwp_store_registers(tracee);
	bool again = tracee->retry_ip == registers->rip && tracee->retry_sp == registers->rsp;
	if (again)
		tracee->retry_ip = 0;
	// The INT3 was put back before the thread got to step over it.
	again |= tracee->stepping_over;
	tracee->stepping_over = false;
	tw_lwp_flag_stop(tracee, TW_STOP_TRAP | (again ? 0 : TW_STOP_BREAKPOINT));
	return true;
}

static bool is_own_sigtrap(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	siginfo_t info;
	if (ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) != 0)
		return true;
	if (info.si_code == SI_KERNEL && at_own_trap(tracee)) {
		tracee->pending = TW_PENDING_NONE;
	} else if (tw_stepping_trapped(tracer, tracee, info.si_code)) {
		return true;
	} else if (info.si_code == TRAP_HWBKPT) {
		tw_lwp_flag_stop(tracee, TW_STOP_BREAKPOINT);
	} else {
		return false;
	}
	tw_sigtrap_infer_blocked(tracee);
	return true;
}

static void on_signal(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	if (signal == SIGTRAP && is_own_sigtrap(tracer, tracee)) {
		tw_tracer_proceed(tracer, tracee, 0);
		return;
	}
	tw_stepping_interrupted(tracer, tracee);
	tw_translated_fix_signal(tracee, signal);
	tw_restart_examine(tracee);
	if (signal == SIGPIPE && tracee->drops_sigpipe) {
		tracee->drops_sigpipe = false;
		signal = 0;
	}
	tw_lwp_make_detours(tracee);
	if (tw_delivery_begin(tracer, tracee, &signal) == TW_DELIVERY_RESUMED)
		return;
	tracee->last_signal = signal;
	tw_tracer_proceed(tracer, tracee, signal);
}

static void on_event_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	tracee->group_stopped = signal != SIGTRAP;
	if (tw_sigtrap_pending(tracee)) {
		// The SIGTRAP of a step or a breakpoint is queued, and will stop it again at once.
		tw_tracer_restart(tracer, tracee, PTRACE_CONT, 0);
		return;
	}
	if (!tracee->stepping_over || tracee->pending == TW_PENDING_REP)
		tw_stepping_interrupted(tracer, tracee);
	tw_restart_examine(tracee);
	tw_tracer_proceed(tracer, tracee, 0);
}

static void on_syscall_stop(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (!tw_restart_syscall_stop(tracer, tracee)) {
		tw_stepping_syscall_stop(tracer, tracee);
		if (!tracee->in_syscall)
			tw_restart_examine(tracee);
	}
	if (!tracee->in_syscall)
		tracee->sleep = (struct tw_sleep){ 0 };
	if (!tracee->in_syscall &&
	    (tracee->restart.phase == TW_RESTART_DUE || tw_syscall_will_restart(tracee))) {
		// A restart is certain only from a stop in the kernel's signal path.
		tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
		tw_tracer_restart(tracer, tracee, PTRACE_CONT, 0);
		return;
	}
	tw_tracer_proceed(tracer, tracee, 0);
}

// A syscall-enter-stop that neither stepping nor a restart has asked for.
static bool is_watched_entry(const struct tw_lwp *tracee, int signal)
{
	return signal == TW_SYSCALL_STOP && tw_lwp_stops_at_syscalls(tracee) &&
	       tracee->pending == TW_PENDING_NONE && tracee->restart.phase != TW_RESTART_ISSUED &&
	       tracee->restart.phase != TW_RESTART_PARKED &&
	       tracee->registers.rax == (uint64_t)-ENOSYS;
}

static void on_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int event, int signal)
{
	tracee->stopped_tsc = tw_rdtsc();
	if (ptrace(PTRACE_GETREGS, tracee->tid, NULL, &tracee->registers) != 0)
		return; // killed meanwhile
	tw_tracer_set_state(tracer, tracee, TW_LWP_STOPPED);
	tracee->at_event_stop = event == PTRACE_EVENT_STOP;
	tracee->in_syscall = event && !tracee->at_event_stop;
	if (signal != TW_SYSCALL_STOP)
		tw_restart_other_stop(tracee);
	tracee->in_syscall |= is_watched_entry(tracee, signal);
	tw_handlers_stop(tracee, signal);
	enum tw_delivery delivery = tw_delivery_stop(tracer, tracee, event, &signal);
	if (delivery == TW_DELIVERY_RESUMED)
		return;
	if (delivery == TW_DELIVERY_PROCEED) {
		tracee->last_signal = signal;
		tw_tracer_proceed(tracer, tracee, signal);
	} else if (tracee->in_syscall && !event) {
		tw_tracer_proceed(tracer, tracee, 0);
	} else if (tracee->at_event_stop) {
		on_event_stop(tracer, tracee, signal);
	} else if (event) {
		if (event != PTRACE_EVENT_EXEC && event != PTRACE_EVENT_VFORK_DONE)
			on_clone(tracer, tracee, event);
		if (event == PTRACE_EVENT_CLONE && tracer->reported >= LONGEST_BACKLOG &&
		    !tracer->attaching)
			tw_lwp_flag_stop(tracee, 0);
		tw_tracer_proceed(tracer, tracee, 0);
		if (event == PTRACE_EVENT_VFORK)
			tw_tracer_set_state(tracer, tracee, TW_LWP_VFORKING);
	} else if (signal == TW_SYSCALL_STOP) {
		on_syscall_stop(tracer, tracee);
	} else {
		on_signal(tracer, tracee, signal);
	}
}

static void on_injection_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int event,
			      int signal)
{
	tw_injected_call_stop(tracer, tracee, event, signal);
	if (tracee->injection.phase == TW_INJECTION_NONE && tracee->injection.abandoned)
		tw_tracer_proceed(tracer, tracee, 0);
}

void tw_tracer_handle(struct tw_tracer *tracer, int32_t tid, int status)
{
	struct tw_lwp *tracee = tw_tracer_find(tracer, tid);
	int event = status >> 16;
	if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXIT) {
		int32_t parent_tid = tracee ? tracee->parent_tid : 0;
		if (tracee)
			on_exit_status(tracer, tracee,
				       WIFSTOPPED(status) ? (int)event_message(tid) : status);
		// Never keep a thread at its exit stop: a sibling's exec or core dump would wait.
		if (WIFSTOPPED(status))
			tw_reap_later(tracer, tid, parent_tid);
		return;
	}
	if (event == PTRACE_EVENT_EXEC)
		tracee = on_exec(tracer, tid);
	else if (!tracee)
		tracee = tw_tracer_add(tracer, tid);
	if (tracee && tracee->injection.phase != TW_INJECTION_NONE)
		on_injection_stop(tracer, tracee, event, WSTOPSIG(status));
	else if (tracee)
		on_stop(tracer, tracee, event, WSTOPSIG(status));
	else
		tw_ptrace(PTRACE_DETACH, tid, 0, 0);
}

// Collects all stops before restarting any thread, or waitpid would always favour the same one.
void tw_tracer_poll(struct tw_tracer *tracer)
{
	static struct {
		int32_t tid;
		int status;
	} stops[4096];
	tracer->next_scan = 0;
	for (size_t count = TW_COUNT(stops); count == TW_COUNT(stops);) {
		for (count = 0; count < TW_COUNT(stops); count++) {
			stops[count].tid = tw_reap(tracer, -1, &stops[count].status, WNOHANG);
			if (stops[count].tid <= 0)
				break;
		}
		for (size_t i = 0; i < count; i++)
			tw_tracer_handle(tracer, stops[i].tid, stops[i].status);
	}
}

static int32_t take_signalled(struct tw_tracer *tracer, int32_t tid, int *status)
{
	if (!tracer->next_scan)
		tracer->next_scan = tw_guardian_clock() +
				    (tracer->by_tid.len > MANY_TRACEES ? SCAN_PERIOD_NS : 0);
	return tid > 0 && tw_reap(tracer, tid, status, WNOHANG) > 0 ? tid : 0;
}

void tw_tracer_signalled(struct tw_tracer *tracer, int32_t tid)
{
	int status;
	if (take_signalled(tracer, tid, &status))
		tw_tracer_handle(tracer, tid, status);
}

int32_t tw_tracer_next_stop(struct tw_tracer *tracer, uint64_t deadline, int *status)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	for (uint64_t now; (now = tw_guardian_clock()) < deadline;) {
		int32_t tid;
		if (tracer->next_scan && now >= tracer->next_scan) {
			tid = tw_reap(tracer, -1, status, WNOHANG);
			if (tid > 0)
				return tid;
			tracer->next_scan = 0;
		}
		uint64_t until = tracer->next_scan ? TW_MIN(tracer->next_scan, deadline) : deadline;
		struct timespec left = tw_timespec(until - now);
		siginfo_t info;
		tid = sigtimedwait(&child, &info, &left) > 0
			      ? take_signalled(tracer, info.si_pid, status)
			      : 0;
		if (tid)
			return tid;
	}
	return 0;
}

// When a detached thread execs, the kernel releases the traced leader without a report. Its exit
// stop is no sure sign either: a restart that was meant for an earlier stop can end that unseen.
bool tw_tracer_drop_lost(struct tw_tracer *tracer)
{
	static uint64_t next_search;
	uint64_t now = tw_guardian_clock();
	if (!tracer->detaching || now < next_search)
		return false;
	tw_map_each(slot, &tracer->by_tid)
		if (!is_traced(tw_lwp_of(slot)->tid)) {
			tw_tracer_remove(tracer, tw_lwp_of(slot));
			return true;
		}
	next_search = now + LOST_PERIOD_NS;
	return false;
}

bool tw_tracer_wait(struct tw_tracer *tracer, uint64_t deadline)
{
	int status;
	int32_t tid = tw_tracer_next_stop(tracer, deadline, &status);
	if (tid)
		tw_tracer_handle(tracer, tid, status);
	return tid || tw_tracer_drop_lost(tracer);
}
