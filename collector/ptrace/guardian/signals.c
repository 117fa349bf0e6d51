#include "collector/ptrace/guardian/signals.h"

#include "collector/ptrace/procfs.h"

static uint64_t bit_of(int signal)
{
	return 1ull << (signal - 1);
}

uint64_t tw_sigmask_get(const struct tw_lwp *tracee)
{
	uint64_t mask = 0;
	ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(mask), &mask);
	return mask;
}

void tw_sigmask_set(const struct tw_lwp *tracee, uint64_t mask)
{
	ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(mask), &mask);
}

// A mask changes only in a system call or on entering a handler, so it is read once until then.
void tw_sigtrap_unblock(struct tw_lwp *tracee)
{
	if (tracee->mask_checked)
		return;
	uint64_t mask = tw_sigmask_get(tracee);
	tracee->mask_checked = true;
	tracee->trap_unblocked = mask & bit_of(SIGTRAP);
	if (tracee->trap_unblocked)
		tw_sigmask_set(tracee, mask & ~bit_of(SIGTRAP));
}

void tw_sigtrap_reblock(struct tw_lwp *tracee)
{
	if (tracee->trap_unblocked)
		tw_sigmask_set(tracee, tw_sigmask_get(tracee) | bit_of(SIGTRAP));
	tracee->trap_unblocked = false;
	tracee->mask_checked = false;
}

// A breakpoint hit at full speed has already unblocked SIGTRAP, so its old state is lost. Threads
// that block it usually block everything, so infer it from SIGILL and SIGABRT.
void tw_sigtrap_infer_blocked(struct tw_lwp *tracee)
{
	if (tracee->mask_checked)
		return;
	uint64_t neighbours = bit_of(SIGILL) | bit_of(SIGABRT);
	tracee->trap_unblocked = (tw_sigmask_get(tracee) & neighbours) == neighbours;
	tracee->mask_checked = true;
}

bool tw_sigtrap_pending(const struct tw_lwp *tracee)
{
	siginfo_t queue[16];
	struct __ptrace_peeksiginfo_args window = { .nr = TW_COUNT(queue) };
	for (long count; (count = ptrace(PTRACE_PEEKSIGINFO, tracee->tid, &window, queue)) > 0;) {
		for (long i = 0; i < count; i++)
			if (queue[i].si_signo == SIGTRAP && queue[i].si_code > 0)
				return !(tw_sigmask_get(tracee) & bit_of(SIGTRAP));
		window.off += count;
	}
	return false;
}

bool tw_signal_has_handler(const struct tw_lwp *tracee, int signal)
{
	uint64_t caught = 0;
	return tw_procfs_status(tracee->tid, "SigCgt", 16, &caught) && (caught & bit_of(signal));
}

static int syscall_error(const struct user_regs_struct *registers)
{
	if ((int32_t)registers->orig_rax < 0)
		return 0;
	int64_t result = tw_registers_are_32bit(registers) ? (int32_t)registers->rax
							   : (int64_t)registers->rax;
	return result < 0 && result > -4096 ? (int)-result : 0;
}

bool tw_syscall_will_restart(const struct tw_lwp *tracee)
{
	int error = syscall_error(&tracee->registers);
	return error == ERESTARTSYS || error == ERESTARTNOINTR || error == ERESTARTNOHAND ||
	       error == ERESTART_RESTARTBLOCK;
}
