/* stops.c: works out what each ptrace stop means. */
#include "collector/ptrace/guardian/ward.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <x86intrin.h>

void tw_wards_set_options(int32_t tid)
{
	tw_ptrace(PTRACE_SETOPTIONS, tid, 0,
		  PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
			  PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXEC |
			  PTRACE_O_TRACEEXIT);
}

static unsigned long event_message(int32_t tid)
{
	unsigned long value = 0;
	ptrace(PTRACE_GETEVENTMSG, tid, NULL, &value);
	return value;
}

static void end(struct tw_wards *wards, struct tw_ward *ward, int status)
{
	bool own = WIFSIGNALED(status) && WTERMSIG(status) == ward->last_signal;
	ward->news = (struct tw_ptrace_event){ .kind = TW_PTRACE_EXIT,
					       .flags = own ? TW_EXIT_BY_OWN_SIGNAL : 0,
					       .status = status };
	ward->stopped_tsc = __rdtsc();
	tw_procfs_name(ward->tid, ward->news.name);
	if (ward->memory)
		tw_ward_report(wards, ward);
	tw_ward_remove(wards, ward);
}

static uint64_t clone_flags(const struct tw_ward *parent, int event)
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

// The child's first stop may come before this or after it.
static void on_clone(struct tw_wards *wards, const struct tw_ward *parent, int event)
{
	int32_t tid = (int32_t)event_message(parent->tid);
	struct tw_ward *child = tw_ward_find(wards, tid);
	if (!child && is_traced(tid))
		child = tw_ward_add(wards, tid);
	if (!child)
		return;
	uint64_t flags = clone_flags(parent, event);
	child->pid = flags & CLONE_THREAD ? parent->pid : tid;
	child->news = (struct tw_ptrace_event){
		.kind = flags & CLONE_THREAD ? TW_PTRACE_THREAD : TW_PTRACE_FORK,
		.flags = flags & CLONE_VM ? TW_FORK_SHARES_MEMORY : 0,
		.parent_pid = parent->pid,
	};
	if (flags & CLONE_VM) {
		child->memory = parent->memory;
		child->memory->users++;
	} else {
		child->memory = tw_memory_open(tid, parent->memory);
	}
	child->has_news = child->memory != NULL;
	if (child->state == TW_WARD_STOPPED)
		tw_ward_proceed(wards, child, 0);
}

// A thread that execs takes the id of its process, and a leader may vanish without a word.
static struct tw_ward *on_exec(struct tw_wards *wards, int32_t pid)
{
	struct tw_ward *former = tw_ward_find(wards, (int32_t)event_message(pid));
	struct tw_ward *ward = tw_ward_find(wards, pid);
	if (!ward)
		ward = tw_ward_add(wards, pid);
	if (!ward)
		return NULL;
	struct tw_ward fresh = { .pid = pid,
				 .tid = pid,
				 .memory = tw_memory_open(pid, NULL),
				 .state = ward->state,
				 .errand = former ? former->errand : TW_ERRAND_NONE,
				 .news.kind = TW_PTRACE_EXEC,
				 .has_news = true };
	if (former && former != ward)
		tw_ward_remove(wards, former);
	tw_ward_set_awaited(wards, ward, false);
	tw_memory_drop(ward->memory);
	*ward = fresh;
	return ward;
}

static bool at_own_trap(struct tw_ward *ward)
{
	struct user_regs_struct *registers = &ward->registers;
	if (!ward->memory || !tw_map_find(&ward->memory->traps, registers->rip - 1))
		return false;
	registers->rip--;
	tw_ward_store_registers(ward);
	bool again = ward->passed_ip == registers->rip && ward->passed_sp == registers->rsp;
	if (again)
		ward->passed_ip = 0;
	tw_ward_flag_stop(ward, TW_STOP_TRAP | (again ? 0 : TW_STOP_BREAKPOINT));
	return true;
}

static bool is_own_sigtrap(struct tw_wards *wards, struct tw_ward *ward)
{
	siginfo_t info;
	if (ptrace(PTRACE_GETSIGINFO, ward->tid, NULL, &info) != 0)
		return true;
	if (info.si_code == SI_KERNEL && at_own_trap(ward)) {
		ward->errand = TW_ERRAND_NONE;
	} else if (tw_stepping_trapped(wards, ward, info.si_code)) {
		return true;
	} else if (info.si_code == TRAP_HWBKPT) {
		tw_ward_flag_stop(ward, TW_STOP_BREAKPOINT);
	} else {
		return false;
	}
	tw_ward_mend_mask(ward);
	return true;
}

static void on_signal(struct tw_wards *wards, struct tw_ward *ward, int signal)
{
	if (signal == SIGTRAP && is_own_sigtrap(wards, ward)) {
		tw_ward_proceed(wards, ward, 0);
		return;
	}
	tw_stepping_interrupted(wards, ward);
	tw_ward_mend_wait(ward);
	ward->last_signal = signal;
	tw_ward_proceed(wards, ward, signal);
}

static void on_event_stop(struct tw_wards *wards, struct tw_ward *ward, int signal)
{
	ward->job_stopped = signal != SIGTRAP;
	if (tw_ward_trap_pending(ward)) {
		// This stop overtook a step or a breakpoint, which comes before any instruction.
		tw_ward_continue(wards, ward, PTRACE_CONT, 0);
		return;
	}
	if (!ward->stepping_over || ward->errand == TW_ERRAND_REPEAT)
		tw_stepping_interrupted(wards, ward);
	tw_ward_mend_wait(ward);
	tw_ward_proceed(wards, ward, 0);
}

static void on_syscall_stop(struct tw_wards *wards, struct tw_ward *ward)
{
	tw_stepping_syscall_stop(wards, ward);
	if (!ward->in_syscall && (tw_ward_wait_was_broken(ward) || tw_ward_will_restart(ward))) {
		// Only at a stop inside the kernel's signal code is a restart sure to happen.
		tw_ptrace(PTRACE_INTERRUPT, ward->tid, 0, 0);
		tw_ward_continue(wards, ward, PTRACE_CONT, 0);
		return;
	}
	tw_ward_proceed(wards, ward, 0);
}

static void on_stop(struct tw_wards *wards, struct tw_ward *ward, int event, int signal)
{
	ward->stopped_tsc = __rdtsc();
	if (ptrace(PTRACE_GETREGS, ward->tid, NULL, &ward->registers) != 0)
		return; // killed meanwhile
	tw_ward_set_state(wards, ward, TW_WARD_STOPPED);
	ward->at_event_stop = event == PTRACE_EVENT_STOP;
	ward->in_syscall = event && !ward->at_event_stop;
	if (ward->at_event_stop) {
		on_event_stop(wards, ward, signal);
	} else if (event) {
		if (event != PTRACE_EVENT_EXEC && event != PTRACE_EVENT_VFORK_DONE)
			on_clone(wards, ward, event);
		tw_ward_proceed(wards, ward, 0);
		if (event == PTRACE_EVENT_VFORK)
			tw_ward_set_state(wards, ward, TW_WARD_VFORKING);
	} else if (signal == TW_SYSCALL_STOP) {
		on_syscall_stop(wards, ward);
	} else {
		on_signal(wards, ward, signal);
	}
}

void tw_wards_handle(struct tw_wards *wards, int32_t tid, int status)
{
	struct tw_ward *ward = tw_ward_find(wards, tid);
	int event = status >> 16;
	if (!WIFSTOPPED(status)) {
		if (ward)
			end(wards, ward, status);
		return;
	}
	if (event == PTRACE_EVENT_EXIT) {
		// It is never kept here: an exec or a core dump in a sibling would wait for it.
		if (ward)
			end(wards, ward, (int)event_message(tid));
		tw_ptrace(PTRACE_DETACH, tid, 0, 0);
		return;
	}
	if (event == PTRACE_EVENT_EXEC)
		ward = on_exec(wards, tid);
	else if (!ward)
		ward = tw_ward_add(wards, tid);
	if (ward)
		on_stop(wards, ward, event, WSTOPSIG(status));
	else
		tw_ptrace(PTRACE_DETACH, tid, 0, 0);
}

bool tw_wards_wait(struct tw_wards *wards)
{
	int status;
	int32_t tid = waitpid(-1, &status, __WALL);
	if (tid > 0)
		tw_wards_handle(wards, tid, status);
	return tid > 0 || errno == EINTR;
}

void tw_wards_hold(struct tw_wards *wards)
{
	wards->holding = true;
	tw_map_each(slot, &wards->by_tid)
		if (tw_ward_of(slot)->state == TW_WARD_RUNNING)
			tw_ptrace(PTRACE_INTERRUPT, tw_ward_of(slot)->tid, 0, 0);
	while (wards->running && tw_wards_wait(wards))
		continue;
}

void tw_wards_release(struct tw_wards *wards)
{
	wards->holding = false;
	tw_map_each(slot, &wards->by_tid)
		if (tw_ward_of(slot)->state == TW_WARD_STOPPED)
			tw_ward_proceed(wards, tw_ward_of(slot), 0);
}
