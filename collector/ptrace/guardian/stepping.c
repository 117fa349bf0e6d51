/* stepping.c: runs a thread one instruction at a time, in such a way that it cannot tell.
 *
 * A system call is run from stop to stop instead, with the program's own signal mask and no trap
 * flag. Breakpoints are found by comparing addresses, which leaves the debug registers free. */
#include "collector/ptrace/guardian/ward.h"
#include "image/instruction.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void fetch(struct tw_ward *ward, uint64_t ip)
{
	ward->step = (struct tw_step){ .ip = ip,
				       .tid = ward->tid,
				       .is_32bit = tw_registers_are_32bit(&ward->registers) };
	// Where this fails, so will the instruction.
	(void)!pread(ward->memory->fd, ward->step.code, sizeof(ward->step.code), (off_t)ip);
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

static bool pushes_flags(const struct tw_step *step)
{
	return starts_with(step, "\x9c") || starts_with(step, "\x66\x9c");
}

// Zeroed if the bytes are no instruction.
static struct tw_instruction decode(const struct tw_step *step)
{
	struct tw_instruction instruction;
	bool decoded = tw_instruction_decode(step->code, sizeof(step->code), step->ip,
					     step->is_32bit ? 32 : 64, &instruction);
	return decoded ? instruction : (struct tw_instruction){ 0 };
}

static uint64_t end_of(const struct tw_step *step)
{
	return step->ip + decode(step).len;
}

static void clear_saved_trap_flag(const struct tw_ward *ward, uint64_t flags_address)
{
	uint8_t byte;
	off_t address = (off_t)flags_address + 1;
	if (pread(ward->memory->fd, &byte, 1, address) != 1)
		return;
	byte &= ~(TW_TRAP_FLAG >> 8);
	(void)!pwrite(ward->memory->fd, &byte, 1, address);
}

static void record(struct tw_wards *wards, struct tw_ward *ward)
{
	ward->repeating = false;
	ward->stepping_over = false;
	if (!ward->plan.stepped)
		return;
	ward->step.next = ward->registers.rip;
	wards->steps.steps[wards->steps.count++] = ward->step;
	if (wards->steps.count == TW_MAX_STEPS)
		tw_wards_flush(wards);
	if (ward->registers.rsp > ward->plan.frame && ward->registers.rsp <= ward->plan.stack_top)
		tw_ward_flag_stop(ward, TW_STOP_LEFT_FRAME);
}

static bool reaches_breakpoint(struct tw_ward *ward)
{
	if (ward->repeating || ward->stepping_over || (ward->registers.eflags & TW_RESUME_FLAG))
		return false;
	for (size_t i = 0; i < TW_DEBUG_REGISTERS; i++) {
		if (ward->plan.breakpoints[i] && ward->plan.breakpoints[i] == ward->registers.rip) {
			ward->registers.eflags |= TW_RESUME_FLAG;
			tw_ward_store_registers(ward);
			return true;
		}
	}
	return false;
}

static enum tw_errand choose_errand(struct tw_ward *ward, int signal)
{
	if (signal && tw_ward_catches(ward, signal))
		return TW_ERRAND_ENTER_HANDLER;
	if (tw_ward_will_restart(ward))
		return TW_ERRAND_ENTER_KERNEL;
	if (ward->repeating)
		return TW_ERRAND_REPEAT;
	fetch(ward, ward->registers.rip);
	return enters_kernel(&ward->step) ? TW_ERRAND_ENTER_KERNEL : TW_ERRAND_INSTRUCTION;
}

// After a POPF the kernel takes our trap flag for the program's, and no longer clears it.
static void clear_trap_flag(struct tw_ward *ward)
{
	if (ward->was_stepped && (ward->registers.eflags & TW_TRAP_FLAG)) {
		ward->registers.eflags &= ~TW_TRAP_FLAG;
		tw_ward_store_registers(ward);
	}
}

void tw_stepping_run(struct tw_wards *wards, struct tw_ward *ward, int signal)
{
	if (!signal && !tw_ward_will_restart(ward) && reaches_breakpoint(ward)) {
		bool jumped = decode(&ward->step).kind != TW_INSN_RETURN;
		tw_ward_flag_stop(ward, TW_STOP_BREAKPOINT | (jumped ? TW_STOP_JUMPED : 0));
		tw_ward_report(wards, ward);
		return;
	}
	ward->errand = choose_errand(ward, signal);
	uint64_t stops[TW_DEBUG_REGISTERS] = { 0 };
	enum __ptrace_request request = PTRACE_SINGLESTEP;
	if (ward->errand == TW_ERRAND_REPEAT) {
		stops[TW_DEBUG_REGISTERS - 1] = end_of(&ward->step);
		request = PTRACE_CONT;
	} else if (ward->errand == TW_ERRAND_ENTER_KERNEL) {
		request = PTRACE_SYSCALL;
	}
	if (ward->errand == TW_ERRAND_INSTRUCTION || ward->errand == TW_ERRAND_REPEAT)
		tw_ward_unmask_trap(ward);
	else
		tw_ward_remask_trap(ward);
	if (request != PTRACE_SINGLESTEP)
		clear_trap_flag(ward);
	ward->was_stepped = true;
	tw_ward_arm(ward, stops);
	tw_ward_continue(wards, ward, request, signal);
}

static void ran_instruction(struct tw_wards *wards, struct tw_ward *ward)
{
	if (ward->registers.rip == ward->step.ip && decode(&ward->step).repeats) {
		ward->repeating = true;
		return;
	}
	if (pushes_flags(&ward->step))
		clear_saved_trap_flag(ward, ward->registers.rsp);
	record(wards, ward);
}

bool tw_stepping_trapped(struct tw_wards *wards, struct tw_ward *ward, int code)
{
	// A system call with a prefix is stepped like any instruction, and then has this other
	// code.
	bool stepped = code == TRAP_TRACE ||
		       (code == TRAP_BRKPT && (int32_t)ward->registers.orig_rax >= 0);
	if (ward->errand == TW_ERRAND_INSTRUCTION && stepped) {
		ran_instruction(wards, ward);
	} else if (ward->errand == TW_ERRAND_REPEAT && code == TRAP_HWBKPT) {
		ward->registers.eflags &= ~TW_RESUME_FLAG;
		tw_ward_store_registers(ward);
		record(wards, ward);
	} else if (ward->errand == TW_ERRAND_ENTER_HANDLER && code == SIGTRAP) {
		size_t flags_at = offsetof(ucontext_t, uc_mcontext.gregs[REG_EFL]);
		if (!tw_registers_are_32bit(&ward->registers))
			clear_saved_trap_flag(ward, ward->registers.rdx + flags_at);
		ward->repeating = false;
	} else {
		return false;
	}
	ward->errand = TW_ERRAND_NONE;
	return true;
}

static bool made_code(const struct user_regs_struct *registers)
{
	enum { MPROTECT_32BIT = 125, MMAP2_32BIT = 192 };
	uint64_t number = registers->orig_rax;
	bool maps = tw_registers_are_32bit(registers)
			    ? number == MPROTECT_32BIT || number == MMAP2_32BIT
			    : number == SYS_mmap || number == SYS_mprotect ||
				      number == SYS_pkey_mprotect;
	return maps && (registers->rdx & PROT_EXEC);
}

void tw_stepping_syscall_stop(struct tw_wards *wards, struct tw_ward *ward)
{
	if (ward->errand == TW_ERRAND_ENTER_KERNEL) {
		// SYSENTER says that it came from elsewhere, so keep what was fetched before it.
		if (!starts_with(&ward->step, "\x0f\x34"))
			fetch(ward, ward->registers.rip - TW_SYSCALL_LENGTH);
		record(wards, ward);
		ward->errand = TW_ERRAND_LEAVE_KERNEL;
		ward->in_syscall = true;
		return;
	}
	ward->errand = TW_ERRAND_NONE;
	if (ward->plan.stepped && made_code(&ward->registers))
		tw_ward_flag_stop(ward, TW_STOP_MAPPED);
}

void tw_stepping_interrupted(struct tw_wards *wards, struct tw_ward *ward)
{
	// An INT3 of the program's, or a REP instruction that ended just short of its breakpoint.
	bool may_have_run =
		ward->errand == TW_ERRAND_INSTRUCTION || ward->errand == TW_ERRAND_REPEAT;
	if (may_have_run && ward->registers.rip != ward->step.ip &&
	    ward->registers.rip == end_of(&ward->step))
		record(wards, ward);
	if (ward->stepping_over) {
		ward->passed_ip = ward->registers.rip;
		ward->passed_sp = ward->registers.rsp;
	}
	ward->stepping_over = false;
	ward->repeating &= ward->registers.rip == ward->step.ip;
	ward->errand = TW_ERRAND_NONE;
}

void tw_stepping_leave(struct tw_ward *ward)
{
	tw_ward_remask_trap(ward);
	clear_trap_flag(ward);
	ward->was_stepped = false;
	ward->repeating = false;
}
