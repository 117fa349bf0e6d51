#include "collector/ptrace/guardian/stepping.h"

#include "collector/ptrace/guardian/invalidate.h"
#include "collector/ptrace/guardian/signals.h"
#include "collector/ptrace/guardian/translated.h"
#include "collector/ptrace/procfs.h"
#include "image/instruction.h"
#include "recording/format/jit_logs.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define SYSCALL_LENGTH 2
#define MAX_BYTES_AHEAD (2u << 20)

static void fetch(struct tw_lwp *tracee, uint64_t ip)
{
	tracee->step = (struct tw_step){ .ip = ip,
					 .clock = tw_guardian_clock(),
					 .tid = tracee->tid,
					 .is_32bit = tw_registers_are_32bit(&tracee->registers) };
	tracee->returned = false;
	// The read is short at the end of a mapping. If it misses the instruction, that faults
	// anyway.
	tw_memory_load(tracee->memory, ip, tracee->step.code, sizeof(tracee->step.code));
}

static bool starts_with(const struct tw_step *step, const char *bytes)
{
	return memcmp(step->code, bytes, strlen(bytes)) == 0;
}

// SYSCALL, SYSENTER or INT 0x80.
static bool enters_kernel(const struct tw_step *step)
{
	return starts_with(step, "\x0f\x05") || starts_with(step, "\x0f\x34") ||
	       starts_with(step, "\xcd\x80");
}

// Zeroed if the bytes are no instruction.
static struct tw_instruction decode(const struct tw_step *step)
{
	struct tw_instruction instruction;
	bool decoded = tw_instruction_decode(step->code, sizeof(step->code), step->ip,
					     step->is_32bit ? 32 : 64, &instruction);
	return decoded ? instruction : (struct tw_instruction){ 0 };
}

static uint64_t next_ip(const struct tw_step *step)
{
	return step->ip + decode(step).len;
}

static void clear_saved_trap_flag(const struct tw_lwp *tracee, uint64_t flags_address)
{
	uint8_t byte;
	if (!tw_memory_load(tracee->memory, flags_address + 1, &byte, 1))
		return;
	byte &= ~(TW_TRAP_FLAG >> 8);
	tw_memory_store(tracee->memory, flags_address + 1, &byte, 1);
}

// An event makes the tracee wait until tickwise has caught up with its steps. Not for the entry to
// a system call, which the event's stop would interrupt, again at each restart.
static void throttle(const struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (tracee->mode.stepped &&
	    tracer->outbox.queue.len - tracer->outbox.sent > MAX_BYTES_AHEAD)
		tw_lwp_flag_stop(tracee, 0);
}

static void check_frame(struct tw_lwp *tracee)
{
	if (tracee->registers.rsp > tracee->mode.frame &&
	    tracee->registers.rsp <= tracee->mode.stack_top)
		tw_lwp_flag_stop(tracee, TW_STOP_LEFT_FRAME);
}

static void leave_cache(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tw_translated_leave(tracer, tracee);
	check_frame(tracee);
}

static void record(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	tracee->repeating = false;
	tracee->stepping_over = false;
	if (!tracee->mode.stepped)
		return;
	tracee->step.next = tracee->registers.rip;
	tw_step_queue_push(&tracer->steps, &(struct tw_queued_step){ .step = tracee->step });
	check_frame(tracee);
}

static bool reaches_breakpoint(struct tw_lwp *tracee)
{
	if (tracee->repeating || tracee->stepping_over ||
	    (tracee->registers.eflags & TW_RESUME_FLAG) ||
	    !tw_lwp_has_breakpoint_at(tracee, tracee->registers.rip))
		return false;
	tracee->registers.eflags |= TW_RESUME_FLAG;
	tw_lwp_store_registers(tracee);
	return true;
}

static enum tw_pending_operation choose_operation(struct tw_lwp *tracee, int signal)
{
	if (signal && tw_signal_has_handler(tracee, signal))
		return TW_PENDING_HANDLER;
	if (tw_syscall_will_restart(tracee))
		return TW_PENDING_SYSCALL_ENTRY;
	if (tracee->repeating)
		return TW_PENDING_REP;
	fetch(tracee, tracee->registers.rip);
	return enters_kernel(&tracee->step) ? TW_PENDING_SYSCALL_ENTRY : TW_PENDING_STEP;
}

// After a POPF the kernel treats our trap flag as the program's, and no longer clears it.
static void clear_trap_flag(struct tw_lwp *tracee)
{
	if (tracee->was_stepped && (tracee->registers.eflags & TW_TRAP_FLAG)) {
		tracee->registers.eflags &= ~TW_TRAP_FLAG;
		tw_lwp_store_registers(tracee);
	}
}

void tw_stepping_run(struct tw_tracer *tracer, struct tw_lwp *tracee, int signal)
{
	if (!signal && !tw_syscall_will_restart(tracee) && reaches_breakpoint(tracee)) {
		bool jumped = !tracee->returned && decode(&tracee->step).kind != TW_INSN_RETURN;
		tw_lwp_flag_stop(tracee, TW_STOP_BREAKPOINT | (jumped ? TW_STOP_JUMPED : 0));
		tw_tracer_report(tracer, tracee);
		return;
	}
	bool is_plain = !signal && !tw_syscall_will_restart(tracee) && !tracee->repeating &&
			!tracee->stepping_over;
	enum tw_entry_outcome entry = is_plain ? tw_translated_enter(tracer, tracee) : TW_MUST_STEP;
	if (entry == TW_AWAITS_MEMORY)
		return;
	tracee->pending =
		entry == TW_ENTERED ? TW_PENDING_TRANSLATED : choose_operation(tracee, signal);
	uint64_t stops[TW_DEBUG_REGISTERS] = { 0 };
	enum __ptrace_request request = PTRACE_SINGLESTEP;
	if (tracee->pending == TW_PENDING_REP)
		stops[TW_DEBUG_REGISTERS - 1] = next_ip(&tracee->step);
	if (tw_lwp_set_breakpoints(tracee, stops) != 0)
		tracee->pending = TW_PENDING_STEP; // one iteration at a time, then
	if (tracee->pending == TW_PENDING_REP) {
		request = PTRACE_CONT;
	} else if (tracee->pending == TW_PENDING_SYSCALL_ENTRY || entry == TW_ENTERED) {
		request = PTRACE_SYSCALL;
	}
	if (tracee->pending != TW_PENDING_SYSCALL_ENTRY && tracee->pending != TW_PENDING_HANDLER)
		tw_sigtrap_unblock(tracee);
	else
		tw_sigtrap_reblock(tracee);
	if (request != PTRACE_SINGLESTEP)
		clear_trap_flag(tracee);
	tracee->was_stepped = true;
	tw_tracer_restart(tracer, tracee, request, signal);
	tw_step_queue_offer(&tracer->steps);
}

static void ran_instruction(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (tracee->registers.rip == tracee->step.ip && decode(&tracee->step).repeats) {
		tracee->repeating = true;
		return;
	}
	if (starts_with(&tracee->step, "\x9c") || starts_with(&tracee->step, "\x66\x9c")) // PUSHF
		clear_saved_trap_flag(tracee, tracee->registers.rsp);
	record(tracer, tracee);
}

bool tw_stepping_trapped(struct tw_tracer *tracer, struct tw_lwp *tracee, int code)
{
	// A SYSCALL with a prefix is single-stepped, and the kernel then reports TRAP_BRKPT.
	bool stepped = code == TRAP_TRACE ||
		       (code == TRAP_BRKPT && (int32_t)tracee->registers.orig_rax >= 0);
	if (tracee->pending == TW_PENDING_STEP && stepped) {
		ran_instruction(tracer, tracee);
	} else if (code == SI_KERNEL && tw_translated_trapped(tracee)) {
		leave_cache(tracer, tracee);
	} else if (tracee->pending == TW_PENDING_REP && code == TRAP_HWBKPT) {
		tracee->registers.eflags &= ~TW_RESUME_FLAG;
		tw_lwp_store_registers(tracee);
		record(tracer, tracee);
	} else if (tracee->pending == TW_PENDING_HANDLER && code == SIGTRAP) {
		size_t flags_at = offsetof(ucontext_t, uc_mcontext.gregs[REG_EFL]);
		if (!tw_registers_are_32bit(&tracee->registers))
			clear_saved_trap_flag(tracee, tracee->registers.rdx + flags_at);
		tracee->repeating = false;
	} else {
		return false;
	}
	tracee->pending = TW_PENDING_NONE;
	throttle(tracer, tracee);
	return true;
}

static bool mapped_code(const struct user_regs_struct *registers)
{
	enum { MPROTECT_32BIT = 125, MMAP2_32BIT = 192 };
	uint64_t number = registers->orig_rax;
	bool maps = tw_registers_are_32bit(registers)
			    ? number == MPROTECT_32BIT || number == MMAP2_32BIT
			    : number == SYS_mmap || number == SYS_mprotect ||
				      number == SYS_pkey_mprotect;
	return maps && (registers->rdx & PROT_EXEC);
}

static bool wrote_jit_log(const struct tw_lwp *tracee)
{
	uint64_t number = tracee->registers.orig_rax;
	if (tw_registers_are_32bit(&tracee->registers) ||
	    (number != SYS_write && number != SYS_writev && number != SYS_pwrite64))
		return false;
	char path[PATH_MAX];
	ssize_t len = readlink(tw_procfs_fd_path(tracee->tid, (int)tracee->registers.rdi).text,
			       path, sizeof(path) - 1);
	path[TW_MAX(len, 0)] = '\0';
	return tw_is_jitdump_path(path) || tw_is_perf_map_path(path);
}

void tw_stepping_syscall_stop(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (tracee->pending == TW_PENDING_TRANSLATED) {
		leave_cache(tracer, tracee);
		tw_sigtrap_reblock(tracee);
		tracee->pending = TW_PENDING_SYSCALL_ENTRY;
	}
	if (tracee->pending == TW_PENDING_SYSCALL_ENTRY) {
		// After SYSENTER, RIP is a fixed address in the vDSO, so keep the earlier fetch.
		if (!starts_with(&tracee->step, "\x0f\x34"))
			fetch(tracee, tracee->registers.rip - SYSCALL_LENGTH);
		record(tracer, tracee);
		tracee->pending = TW_PENDING_SYSCALL_EXIT;
		tracee->in_syscall = true;
		tracee->sleep = (struct tw_sleep){ .exact = true, .since = tw_guardian_clock() };
		return;
	}
	tracee->pending = TW_PENDING_NONE;
	throttle(tracer, tracee);
	tw_invalidate_after_syscall(tracer, tracee);
	if (tracee->mode.stepped && mapped_code(&tracee->registers))
		tw_lwp_flag_stop(tracee, TW_STOP_MAPPED);
	if (tracee->mode.stepped && wrote_jit_log(tracee))
		tw_lwp_flag_stop(tracee, TW_STOP_JIT_LOGGED);
}

void tw_stepping_interrupted(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (tracee->pending == TW_PENDING_TRANSLATED)
		leave_cache(tracer, tracee);
	// It has run if it was the program's own INT3, or a REP instruction that finished just
	// before its breakpoint could fire.
	bool may_have_run = tracee->pending == TW_PENDING_STEP || tracee->pending == TW_PENDING_REP;
	if (may_have_run && tracee->registers.rip != tracee->step.ip &&
	    tracee->registers.rip == next_ip(&tracee->step))
		record(tracer, tracee);
	if (tracee->stepping_over) {
		tracee->retry_ip = tracee->registers.rip;
		tracee->retry_sp = tracee->registers.rsp;
	}
	tracee->stepping_over = false;
	tracee->repeating &= tracee->registers.rip == tracee->step.ip;
	tracee->pending = TW_PENDING_NONE;
}

void tw_stepping_leave(struct tw_lwp *tracee)
{
	tw_sigtrap_reblock(tracee);
	clear_trap_flag(tracee);
	tracee->was_stepped = false;
	tracee->repeating = false;
}
