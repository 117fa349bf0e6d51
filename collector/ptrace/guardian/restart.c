#include "collector/ptrace/guardian/restart.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/signals.h"
#include "collector/ptrace/guardian/stepping.h"
#include "collector/ptrace/maps.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>
#include <string.h>

// How late a timeout may be when its thread is interrupted. A sleep that seems to have lasted still
// longer was that of an earlier call.
#define LONGEST_OVERSLEEP_NS (100 * TW_MS)

static struct tw_call_site site_of(const struct tw_lwp *tracee)
{
	return (struct tw_call_site){ tracee->pid, tracee->tid, tw_memory_fd(tracee->memory),
				      &tracee->registers };
}

static void show_progress(struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	restart->registers.rax =
		restart->left.done ? restart->left.done : -(uint64_t)ERESTARTNOHAND;
	restart->phase = TW_RESTART_DUE;
	tracee->registers = restart->registers;
	tw_lwp_store_registers(tracee);
}

// With no system call number, a further stop before the thread runs does not examine it again.
static void end_call(struct tw_lwp *tracee, int64_t result)
{
	tracee->restart.phase = TW_RESTART_NONE;
	tracee->registers = tracee->restart.registers;
	tracee->registers.rax = result;
	tracee->registers.orig_rax = -1;
	tw_lwp_store_registers(tracee);
}

static void set_deadline(struct tw_restart *restart)
{
	uint64_t timeout = restart->left.timeout_ns;
	if (restart->wait.since + timeout + LONGEST_OVERSLEEP_NS < restart->interrupted_at)
		restart->wait = (struct tw_sleep){ .since = restart->interrupted_at };
	restart->deadline = restart->wait.since + timeout;
}

static void start_timeout(struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	if (!restart->left.timeout_ns)
		return;
	restart->interrupted_at = tw_guardian_clock();
	restart->wait = tw_sleep_ended(&tracee->sleep, tracee->tid);
	set_deadline(restart);
}

void tw_restart_refine_deadline(struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	if (!restart->deadline || !restart->wait.last_ran)
		return;
	tw_sleep_convert(&restart->wait);
	set_deadline(restart);
}

void tw_restart_examine(struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	// Entering a signal handler changes the stack pointer.
	if (restart->phase == TW_RESTART_DUE && tracee->registers.rsp == restart->registers.rsp)
		return;
	*restart = (struct tw_restart){ .registers = tracee->registers };
	if (!tracee->memory || tw_registers_are_32bit(&tracee->registers))
		return;
	struct tw_call_site site = site_of(tracee);
	if (!tw_remainder_find(&site, &restart->left)) {
		restart->left.call = NULL;
		return;
	}
	start_timeout(tracee);
	show_progress(tracee);
}

// A socket reports a reset only once, so a send must pass it on in place of its count. And it
// raises SIGPIPE only if nothing was sent.
static void end_with_error(struct tw_lwp *tracee, int64_t error)
{
	const struct tw_remainder *left = &tracee->restart.left;
	bool reported_once = left->sends && (error == -ECONNRESET || error == -ETIMEDOUT);
	uint64_t pending = 0, sigpipe = 1u << (SIGPIPE - 1);
	if (left->done && left->sends && error == -EPIPE)
		tw_procfs_status(tracee->tid, "SigPnd", 16, &pending);
	tracee->drops_sigpipe = (pending & sigpipe) && !(tw_sigmask_get(tracee) & sigpipe);
	end_call(tracee, left->done && !reported_once ? (int64_t)left->done : error);
}

static void take_result(struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	struct tw_remainder *left = &restart->left;
	int64_t result = (int64_t)tracee->registers.rax;
	bool interrupted = result == -EINTR || tw_syscall_will_restart(tracee);
	int64_t progress = result > 0 && left->peeks ? result - (int64_t)left->done : result;
	if (!interrupted && (progress <= 0 || !left->transfers)) {
		end_with_error(tracee, result);
		return;
	}
	left->done += interrupted ? 0 : progress;
	if (!interrupted && left->timeout_renews)
		start_timeout(tracee);
	if (restart->deadline && tw_guardian_clock() >= restart->deadline)
		end_call(tracee, left->done ? (int64_t)left->done : left->timeout_result);
	else
		show_progress(tracee);
}

bool tw_restart_syscall_stop(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	if (restart->phase == TW_RESTART_ISSUED) {
		restart->phase = TW_RESTART_PARKED;
		tracee->in_syscall = true;
		// Even past its deadline the call gets a try, as its data may have come meanwhile.
		if (restart->deadline)
			tw_tracer_wake_at(tracer, restart->deadline);
		return true;
	}
	if (restart->phase != TW_RESTART_PARKED)
		return false;
	restart->phase = TW_RESTART_NONE;
	if (restart->left.call)
		take_result(tracee);
	else
		tw_restart_examine(tracee);
	return true;
}

void tw_restart_other_stop(struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	if (restart->phase == TW_RESTART_ISSUED && restart->left.call)
		show_progress(tracee);
	else if (restart->phase != TW_RESTART_DUE)
		restart->phase = TW_RESTART_NONE;
}

// A breakpoint may have replaced the instruction.
static bool follows_syscall(const struct tw_lwp *tracee)
{
	uint8_t code[2];
	return tw_memory_load(tracee->memory, tracee->registers.rip - sizeof(code), code,
			      sizeof(code)) &&
	       memcmp(code, "\x0f\x05", sizeof(code)) == 0;
}

static bool load_next_part(struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	struct tw_call_site site = site_of(tracee);
	struct user_regs_struct next = restart->registers = tracee->registers;
	restart->phase = TW_RESTART_NONE;
	if (!follows_syscall(tracee))
		return false;
	if (!tw_remainder_next(&site, &restart->left, &next)) {
		end_call(tracee, (int64_t)restart->left.done);
		return false;
	}
	next.rax = -(uint64_t)ERESTARTNOHAND;
	ptrace(PTRACE_SETREGS, tracee->tid, NULL, &next);
	return true;
}

bool tw_restart_resume(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	if (restart->phase == TW_RESTART_DUE) {
		tw_stepping_leave(tracee);
		if (!load_next_part(tracee))
			return false;
	} else {
		// The kernel restarts it. Never park a fork, which copies code as it is written.
		if (tracee->mode.stepped || tracee->stepping_over || tracee->leaving ||
		    !tw_syscall_will_restart(tracee) ||
		    tracee->registers.rax == -(uint64_t)ERESTARTNOINTR || !follows_syscall(tracee))
			return false;
		tw_stepping_leave(tracee);
		*restart = (struct tw_restart){ 0 };
	}
	tw_lwp_set_breakpoints(tracee, NULL); // until it returns
	restart->phase = TW_RESTART_ISSUED;
	tw_tracer_restart(tracer, tracee, PTRACE_SYSCALL, 0);
	return true;
}

static bool is_in_libc(const struct tw_lwp *tracee)
{
	struct tw_patch_range *libc = &tracee->memory->libc;
	uint64_t ip = tracee->registers.rip;
	if (!libc->end) {
		tw_cleanup(tw_maps_free) struct tw_maps maps;
		tw_maps_read(tracee->tid, &maps);
		libc->end = 1;
		tw_vec_each(area, &maps.areas)
			if (area->executable &&
			    (strstr(area->name, "/libc.so.") || strstr(area->name, "/ld-musl-")))
				*libc = (struct tw_patch_range){ area->start, area->end };
	}
	return ip >= libc->start && ip < libc->end;
}

// A system call preserves its arguments' registers, and inlined code may rely on that. The C
// library's wrappers just return, so there a timeout can be replaced by what is left of it.
bool tw_restart_hand_back(struct tw_lwp *tracee)
{
	struct tw_restart *restart = &tracee->restart;
	// Job control cuts a call short in a program that is not traced, too.
	if (restart->phase != TW_RESTART_DUE || tracee->group_stopped ||
	    (!restart->left.done && !restart->deadline))
		return true;
	tw_restart_refine_deadline(tracee);
	uint64_t now = tw_guardian_clock();
	struct user_regs_struct shortened = tracee->registers;
	if (!tw_remainder_set_timeout(&restart->left, TW_MAX(restart->deadline, now) - now,
				      &shortened) ||
	    !is_in_libc(tracee))
		return false;
	tracee->registers = shortened;
	tw_lwp_store_registers(tracee);
	return true;
}
