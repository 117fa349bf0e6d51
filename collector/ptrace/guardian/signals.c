/* signals.c: hides what tracing does to a thread's signal mask and to its waits.
 *
 * When a step or a breakpoint finds SIGTRAP blocked, the kernel unblocks it and resets its handler.
 * And a stop makes some system calls fail with EINTR, though no handler ran. */
#include "collector/ptrace/guardian/ward.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <sys/syscall.h>

// The kernel's own codes for a system call that it will restart.
enum { RESTART_SYS = 512, RESTART_NO_INTR = 513, RESTART_NO_HANDLER = 514, RESTART_BLOCK = 516 };

static uint64_t bit_of(int signal)
{
	return 1ull << (signal - 1);
}

uint64_t tw_ward_mask(const struct tw_ward *ward)
{
	uint64_t mask = 0;
	ptrace(PTRACE_GETSIGMASK, ward->tid, sizeof(mask), &mask);
	return mask;
}

void tw_ward_set_mask(const struct tw_ward *ward, uint64_t mask)
{
	ptrace(PTRACE_SETSIGMASK, ward->tid, sizeof(mask), &mask);
}

// A thread's mask changes only in a system call or on entering a handler, so one look lasts.
void tw_ward_unmask_trap(struct tw_ward *ward)
{
	if (ward->mask_checked)
		return;
	uint64_t mask = tw_ward_mask(ward);
	ward->mask_checked = true;
	ward->trap_unmasked = mask & bit_of(SIGTRAP);
	if (ward->trap_unmasked)
		tw_ward_set_mask(ward, mask & ~bit_of(SIGTRAP));
}

void tw_ward_remask_trap(struct tw_ward *ward)
{
	if (ward->trap_unmasked)
		tw_ward_set_mask(ward, tw_ward_mask(ward) | bit_of(SIGTRAP));
	ward->trap_unmasked = false;
	ward->mask_checked = false;
}

// After a breakpoint at full speed, nothing tells whether SIGTRAP was blocked. Threads that block
// it do so by blocking everything, which its neighbours show.
void tw_ward_mend_mask(struct tw_ward *ward)
{
	if (ward->mask_checked)
		return;
	uint64_t neighbours = bit_of(SIGILL) | bit_of(SIGABRT);
	ward->trap_unmasked = (tw_ward_mask(ward) & neighbours) == neighbours;
	ward->mask_checked = true;
}

bool tw_ward_trap_pending(const struct tw_ward *ward)
{
	siginfo_t queue[16];
	struct __ptrace_peeksiginfo_args window = { .nr = TW_COUNT(queue) };
	for (long count; (count = ptrace(PTRACE_PEEKSIGINFO, ward->tid, &window, queue)) > 0;) {
		for (long i = 0; i < count; i++)
			if (queue[i].si_signo == SIGTRAP && queue[i].si_code > 0)
				return !(tw_ward_mask(ward) & bit_of(SIGTRAP));
		window.off += count;
	}
	return false;
}

bool tw_ward_catches(const struct tw_ward *ward, int signal)
{
	uint64_t caught = 0;
	return tw_procfs_status(ward->tid, "SigCgt", 16, &caught) && (caught & bit_of(signal));
}

static int syscall_error(const struct user_regs_struct *registers)
{
	if ((int32_t)registers->orig_rax < 0)
		return 0;
	int64_t result = tw_registers_are_32bit(registers) ? (int32_t)registers->rax
							   : (int64_t)registers->rax;
	return result < 0 && result > -4096 ? (int)-result : 0;
}

bool tw_ward_will_restart(const struct tw_ward *ward)
{
	int error = syscall_error(&ward->registers);
	return error == RESTART_SYS || error == RESTART_NO_INTR || error == RESTART_NO_HANDLER ||
	       error == RESTART_BLOCK;
}

// signal(7) lists these, under "Interruption of system calls by stop signals".
bool tw_ward_wait_was_broken(const struct tw_ward *ward)
{
	static const uint16_t waits[] = {
		SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
		SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,
		SYS_accept,     SYS_accept4,     SYS_recvfrom,     SYS_recvmsg,
		SYS_recvmmsg,   SYS_sendto,      SYS_sendmsg,      SYS_sendmmsg,
		SYS_read,       SYS_readv,       SYS_write,        SYS_writev,
	};
	if (syscall_error(&ward->registers) != EINTR || tw_registers_are_32bit(&ward->registers))
		return false;
	for (size_t i = 0; i < TW_COUNT(waits); i++)
		if (ward->registers.orig_rax == waits[i])
			return true;
	return false;
}

// The call starts again, unless a handler runs: then it still fails with EINTR.
void tw_ward_mend_wait(struct tw_ward *ward)
{
	if (!tw_ward_wait_was_broken(ward))
		return;
	ward->registers.rax = -RESTART_NO_HANDLER;
	tw_ward_store_registers(ward);
}
