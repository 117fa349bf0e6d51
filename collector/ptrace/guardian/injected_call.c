#include "collector/ptrace/guardian/injected_call.h"

#include "collector/ptrace/guardian/rseq.h"
#include "collector/ptrace/guardian/signals.h"
#include "collector/ptrace/guardian/stepping.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static void advance(struct tw_tracer *tracer, struct tw_lwp *tracee, enum tw_injection_phase phase)
{
	tracee->injection.phase = phase;
	// An interrupted call of the program's restarts only from a stop in the signal path.
	if (phase == TW_INJECTION_RETURNING)
		tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
	tw_ptrace(phase == TW_INJECTION_RETURNING ? PTRACE_CONT : PTRACE_SYSCALL, tracee->tid, 0,
		  0);
	tw_tracer_set_state(tracer, tracee, TW_LWP_RUNNING);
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

void tw_injected_call_start(struct tw_tracer *tracer, struct tw_lwp *tracee,
			    const struct tw_syscall *call)
{
	struct tw_injection *injection = &tracee->injection;
	if (injection->phase == TW_INJECTION_NONE) {
		tw_stepping_leave(tracee);
		tw_lwp_set_breakpoints(tracee, NULL);
		abort_restartable_sequence(tracee);
		*injection = (struct tw_injection){ .mask = tw_sigmask_get(tracee), .memfd = -1 };
		tw_sigmask_set(tracee, UINT64_MAX);
	}
	injection->call = *call;
	struct user_regs_struct registers = tracee->registers;
	registers.rdi = call->args[0];
	registers.rsi = call->args[1];
	registers.rdx = call->args[2];
	registers.r10 = call->args[3];
	registers.r8 = call->args[4];
	registers.r9 = call->args[5];
	registers.rax = call->number;
	registers.rip = call->instruction;
	registers.orig_rax = -1; // keeps an interrupted call from restarting now
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, &registers);
	advance(tracer, tracee, TW_INJECTION_ENTERING);
}

void tw_injected_call_return(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	struct tw_injection *injection = &tracee->injection;
	injection->is_last = true;
	if (injection->memfd >= 0) {
		struct tw_syscall closing = { SYS_close,
					      { injection->memfd },
					      injection->call.instruction };
		injection->memfd = -1;
		tw_injected_call_start(tracer, tracee, &closing);
		return;
	}
	tw_lwp_store_registers(tracee);
	advance(tracer, tracee, TW_INJECTION_RETURNING);
}

// All signals are blocked, so one that arrives is a fault.
static void end_call(struct tw_tracer *tracer, struct tw_lwp *tracee, bool faulted)
{
	struct tw_injection *injection = &tracee->injection;
	struct user_regs_struct call = { .rax = -EFAULT };
	if (!faulted)
		ptrace(PTRACE_GETREGS, tracee->tid, NULL, &call);
	injection->result = (int64_t)call.rax;
	tw_ledger_add(&tracee->memory->ledger, &injection->call, injection->result);
	if (injection->call.number == SYS_memfd_create && injection->result >= 0)
		injection->memfd = (int)injection->result;
	injection->phase = TW_INJECTION_BETWEEN;
	if (injection->is_last)
		tw_injected_call_return(tracer, tracee);
}

static void end_injection(struct tw_lwp *tracee, int signal)
{
	tracee->injection.phase = TW_INJECTION_NONE;
	tw_sigmask_set(tracee, tracee->injection.mask);
	tracee->at_event_stop = true;
	tracee->group_stopped = signal != SIGTRAP;
	if (tracee->injection.owes_sigstop)
		syscall(SYS_tgkill, tracee->pid, tracee->tid, SIGSTOP);
}

void tw_injected_call_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int event, int signal)
{
	struct tw_injection *injection = &tracee->injection;
	tw_tracer_set_state(tracer, tracee, TW_LWP_STOPPED);
	injection->owes_sigstop |= !event && signal == SIGSTOP;
	if (injection->phase == TW_INJECTION_RETURNING && event)
		end_injection(tracee, signal);
	else if (injection->phase == TW_INJECTION_RETURNING || event || signal == SIGSTOP)
		advance(tracer, tracee, injection->phase);
	else if (injection->phase == TW_INJECTION_ENTERING && signal == TW_SYSCALL_STOP)
		advance(tracer, tracee, TW_INJECTION_IN_CALL);
	else
		end_call(tracer, tracee, signal != TW_SYSCALL_STOP);
}
