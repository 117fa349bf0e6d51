#include "collector/ptrace/guardian/inject.h"

#include "collector/ptrace/guardian/quiesce.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/rseq.h"
#include "collector/ptrace/guardian/signals.h"
#include "collector/ptrace/guardian/stepping.h"
#include "collector/ptrace/guardian/stops.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP_WAIT_NS (1000 * TW_MS)

struct syscall_injection {
	struct tw_tracer *tracer;
	int32_t tid;
	int status;          // of the last stop
	int deferred_signal; // SIGSTOP, which cannot be blocked; sent again afterwards
};

static bool is_event_stop(int status)
{
	return status >> 16 == PTRACE_EVENT_STOP;
}

// False if the thread has ended. Handles other threads' stops too, since a dying thread group
// leader is not reported until they are reaped.
static bool await_stop(struct syscall_injection *injection)
{
	for (;;) {
		int status;
		int32_t tid = tw_tracer_next_stop(injection->tracer, INT64_MAX, &status);
		if (tid == injection->tid && WIFSTOPPED(status) &&
		    (status >> 16 == 0 || is_event_stop(status))) {
			injection->status = status;
			return true;
		}
		tw_tracer_handle(injection->tracer, tid, status);
		if (tid == injection->tid)
			return false;
	}
}

// Returns 0 at the next syscall-stop. All signals are blocked, so one that arrives is a fault.
static int reach_syscall_stop(struct syscall_injection *injection)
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
		injection->deferred_signal = signal;
	}
}

// The kernel aborts a restartable sequence that a stop has interrupted, but not once it has seen
// the thread run elsewhere.
static void abort_restartable_sequence(struct tw_lwp *tracee)
{
	uint64_t field = tw_rseq_cs_address(tracee), address;
	struct rseq_cs section;
	if (field && tw_memory_load(tracee->memory, field, &address, sizeof(address)) && address &&
	    tw_memory_load(tracee->memory, address, &section, sizeof(section)) &&
	    tracee->registers.rip - section.start_ip < section.post_commit_offset)
		tracee->registers.rip = section.abort_ip;
}

int tw_inject_syscall(struct tw_tracer *tracer, struct tw_lwp *tracee, const uint64_t args[8],
		      int64_t *result)
{
	struct syscall_injection injection = { .tracer = tracer, .tid = tracee->tid };
	tw_stepping_leave(tracee);
	tw_lwp_set_breakpoints(tracee, NULL);
	abort_restartable_sequence(tracee);
	uint64_t mask = tw_sigmask_get(tracee);
	tw_sigmask_set(tracee, UINT64_MAX);
	struct user_regs_struct call = tracee->registers;
	call.rdi = args[0];
	call.rsi = args[1];
	call.rdx = args[2];
	call.r10 = args[3];
	call.r8 = args[4];
	call.r9 = args[5];
	call.rax = args[6];
	call.rip = args[7];
	call.orig_rax = -1; // keeps an interrupted call from restarting now
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, &call);
	int error = reach_syscall_stop(&injection);
	if (!error)
		error = reach_syscall_stop(&injection);
	if (error == ESRCH)
		return error;
	ptrace(PTRACE_GETREGS, tracee->tid, NULL, &call);
	*result = (int64_t)call.rax;
	if (!error)
		tw_ledger_add(&tracee->memory->ledger, args, *result);

	// Return to a stop in the kernel's signal path, where an interrupted call restarts.
	tw_lwp_store_registers(tracee);
	tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	tw_ptrace(PTRACE_CONT, tracee->tid, 0, 0);
	if (!await_stop(&injection))
		return ESRCH;
	tw_sigmask_set(tracee, mask);
	tracee->at_event_stop = true;
	tracee->group_stopped = WSTOPSIG(injection.status) != SIGTRAP;
	if (injection.deferred_signal)
		syscall(SYS_tgkill, tracee->pid, tracee->tid, injection.deferred_signal);
	return error;
}

struct tw_pause tw_step_over_trap(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	int32_t tid = tracee->tid;
	uint64_t address = tracee->registers.rip;
	struct tw_memory *memory = tracee->memory;
	uint64_t began = tw_quiesce_begin(tracer, memory);
	tracee = tw_tracer_find(tracer, tid);
	if (!tracee || tracee->memory != memory)
		return tw_quiesce_end(tracer, began);
	tw_memory_enable_trap(memory, address, false);
	tw_tracer_set_reported(tracer, tracee, false);
	tracee->held = false;
	tracee->stepping_over = true;
	tw_tracer_proceed(tracer, tracee, 0);
	uint64_t limit = tw_guardian_clock() + STEP_WAIT_NS;
	while (tracee && tracee->stepping_over && tracee->state == TW_LWP_RUNNING &&
	       tw_tracer_wait(tracer, limit))
		tracee = tw_tracer_find(tracer, tid);
	tw_memory_enable_trap(memory, address, true);
	return tw_quiesce_end(tracer, began);
}
