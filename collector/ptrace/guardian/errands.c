/* errands.c: has a stopped thread run one instruction for us, while tickwise waits. */
#include "collector/ptrace/guardian/ward.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct injection {
	struct tw_wards *wards;
	int32_t tid;
	int status;   // of the last stop
	int withheld; // a signal that no mask can block
};

static bool is_event_stop(int status)
{
	return status >> 16 == PTRACE_EVENT_STOP;
}

// False if the thread has ended. The others are heard too: a dying leader waits for them.
static bool await_stop(struct injection *injection)
{
	for (;;) {
		int status;
		int32_t tid = waitpid(-1, &status, __WALL);
		if (tid < 0)
			return false;
		if (tid == injection->tid && WIFSTOPPED(status) &&
		    (status >> 16 == 0 || is_event_stop(status))) {
			injection->status = status;
			return true;
		}
		tw_wards_handle(injection->wards, tid, status);
		if (tid == injection->tid)
			return false;
	}
}

// Gives 0 at the next system call stop. With all signals blocked, any other is a fault.
static int reach_syscall_stop(struct injection *injection)
{
	for (;;) {
		tw_ptrace(PTRACE_SYSCALL, injection->tid, 0, 0);
		if (!await_stop(injection))
			return ESRCH;
		int signal = WSTOPSIG(injection->status);
		if (signal == TW_SYSCALL_STOP)
			return 0;
		if (is_event_stop(injection->status))
			continue;
		if (signal != SIGSTOP)
			return EFAULT;
		injection->withheld = signal;
	}
}

int tw_ward_syscall(struct tw_wards *wards, struct tw_ward *ward, const uint64_t args[8],
		    int64_t *result)
{
	struct injection injection = { .wards = wards, .tid = ward->tid };
	tw_stepping_leave(ward);
	tw_ward_arm(ward, NULL);
	uint64_t mask = tw_ward_mask(ward);
	tw_ward_set_mask(ward, UINT64_MAX);
	struct user_regs_struct call = ward->registers;
	call.rdi = args[0];
	call.rsi = args[1];
	call.rdx = args[2];
	call.r10 = args[3];
	call.r8 = args[4];
	call.r9 = args[5];
	call.rax = args[6];
	call.rip = args[7];
	call.orig_rax = -1; // so that the call that it was waiting in is not restarted now
	ptrace(PTRACE_SETREGS, ward->tid, NULL, &call);
	int error = reach_syscall_stop(&injection);
	if (!error)
		error = reach_syscall_stop(&injection);
	if (error == ESRCH)
		return error;
	ptrace(PTRACE_GETREGS, ward->tid, NULL, &call);
	*result = (int64_t)call.rax;

	// Back to a stop in the kernel's signal code, from where an interrupted call restarts.
	tw_ward_store_registers(ward);
	tw_ptrace(PTRACE_INTERRUPT, ward->tid, 0, 0);
	tw_ptrace(PTRACE_CONT, ward->tid, 0, 0);
	if (!await_stop(&injection))
		return ESRCH;
	tw_ward_set_mask(ward, mask);
	ward->at_event_stop = true;
	ward->job_stopped = WSTOPSIG(injection.status) != SIGTRAP;
	if (injection.withheld)
		syscall(SYS_tgkill, ward->pid, ward->tid, injection.withheld);
	return error;
}

void tw_ward_step_over(struct tw_wards *wards, struct tw_ward *ward)
{
	int32_t tid = ward->tid;
	uint64_t address = ward->registers.rip;
	struct tw_memory *memory = ward->memory;
	memory->users++; // the thread may die
	tw_memory_show_trap(memory, address, false);
	tw_ward_set_awaited(wards, ward, false);
	ward->stepping_over = true;
	tw_ward_proceed(wards, ward, 0);
	while ((ward = tw_ward_find(wards, tid)) && ward->state == TW_WARD_RUNNING &&
	       tw_wards_wait(wards))
		continue;
	tw_memory_show_trap(memory, address, true);
	tw_memory_drop(memory);
}
