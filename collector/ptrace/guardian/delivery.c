#include "collector/ptrace/guardian/delivery.h"

#include "collector/ptrace/guardian/handlers.h"
#include "collector/ptrace/guardian/shadow_stack.h"
#include "collector/ptrace/guardian/signals.h"

#include <errno.h>

#define BIT(signal) (1ull << ((signal)-1))
// The kernel resets the handler of one of these if it is blocked when an instruction raises it.
#define FAULTS (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGTRAP))
#define DUMP_CORE (FAULTS | BIT(SIGQUIT) | BIT(SIGABRT) | BIT(SIGSYS) | BIT(SIGXCPU))

enum {
	WORD = sizeof(uint64_t),
	MAX_STEPS = 24, // enough for the longest stub of one instruction, with three probes
	RDTSC = 0x310f,
	PUSHF = 0x9c,
	POPF = 0x9d,
	OPERAND_SIZE_PREFIX = 0x66,
};

static bool is_fault(const siginfo_t *info)
{
	return info->si_code > 0 && info->si_signo > 0 && (FAULTS & BIT(info->si_signo));
}

static void go_to(struct tw_lwp *tracee, uint64_t address)
{
	tracee->registers.rip = address;
	tw_lwp_store_registers(tracee);
}

static void move_to_origin(struct tw_lwp *tracee, const struct tw_stub_place *place)
{
	if (!place->resume)
		tw_shadow_stack_pop(tracee);
	tracee->registers.rsp += place->depth;
	go_to(tracee, place->origin);
}

// Ends the tracee's way out at `place`, and gives the signal to deliver.
static int arrive(struct tw_lwp *tracee, const struct tw_stub_place *place, bool resumable)
{
	struct tw_deferred_signal *deferred = &tracee->deferred;
	int signal = deferred->info.si_signo;
	if (deferred->phase != TW_DEFERRED_NONE)
		tw_sigmask_set(tracee, deferred->mask);
	deferred->phase = TW_DEFERRED_NONE;
	if (place->kind == TW_IN_STUB) {
		if (is_fault(&deferred->info) &&
		    (uintptr_t)deferred->info.si_addr == tracee->registers.rip)
			deferred->info.si_addr = (void *)place->origin;
		move_to_origin(tracee, place);
		if (signal && !resumable)
			tw_handlers_expect(tracee, place);
	} else if (place->kind == TW_IN_RUNTIME) {
		tracee->memory->ledger.pinned = true;
	}
	if (signal)
		ptrace(PTRACE_SETSIGINFO, tracee->tid, NULL, &deferred->info);
	return signal;
}

static void enter_phase(struct tw_lwp *tracee, enum tw_deferred_phase phase)
{
	struct tw_deferred_signal *deferred = &tracee->deferred;
	if (deferred->phase == TW_DEFERRED_NONE) {
		deferred->mask = tw_sigmask_get(tracee);
		tw_sigmask_set(tracee, (deferred->mask | ~FAULTS) & ~BIT(SIGTRAP));
	}
	deferred->phase = phase;
}

static void restart(struct tw_tracer *tracer, struct tw_lwp *tracee, enum __ptrace_request request)
{
	tw_ptrace(request, tracee->tid, 0, 0);
	tw_tracer_set_state(tracer, tracee, TW_LWP_RUNNING);
}

static bool return_to_trap(struct tw_lwp *tracee, const struct tw_stub_place *place)
{
	struct tw_deferred_signal *deferred = &tracee->deferred;
	uint64_t slot = tw_stubs_return_slot(tracee->memory, place, &tracee->registers);
	if (!slot || !tw_memory_load(tracee->memory, slot, &deferred->return_to, WORD) ||
	    deferred->return_to - place->block >= place->header.points ||
	    !tw_memory_store(tracee->memory, slot, &deferred->trap, WORD))
		return false;
	tw_shadow_stack_replace(tracee, deferred->return_to, deferred->trap);
	return true;
}

// Stepping ends at a loop, and where the trap flag is the program's business.
static bool may_step(const struct tw_lwp *tracee)
{
	const struct tw_deferred_signal *deferred = &tracee->deferred;
	uint8_t code[2];
	if (deferred->steps == MAX_STEPS || tracee->registers.rip <= deferred->stepped_from ||
	    (tracee->registers.eflags & TW_TRAP_FLAG) ||
	    !tw_memory_load(tracee->memory, tracee->registers.rip, code, sizeof(code)))
		return false;
	uint8_t opcode = code[code[0] == OPERAND_SIZE_PREFIX];
	return opcode != PUSHF && opcode != POPF;
}

// A breakpoint at the origin has been hit on the way into the stub, and must not be hit again. The
// resume flag belongs to one at this very address.
static bool may_start_over(const struct tw_lwp *tracee, const struct tw_stub_place *place)
{
	for (size_t i = 0; i < TW_DEBUG_REGISTERS; i++)
		if (tracee->debug_addresses[i] == place->origin && (tracee->dr7 >> (2 * i) & 1))
			return false;
	return place->resumable && !tw_map_find(&tracee->memory->traps, place->origin) &&
	       !(tracee->registers.eflags & TW_RESUME_FLAG);
}

// A hook may wait for long, so meanwhile the tracee proceeds like any other.
static enum tw_delivery advance(struct tw_tracer *tracer, struct tw_lwp *tracee, int *signal)
{
	struct tw_deferred_signal *deferred = &tracee->deferred;
	struct tw_stub_place place = tw_stubs_locate(tracee->memory, tracee->registers.rip);
	deferred->trap = place.block + place.header.trap;
	bool resumable = may_start_over(tracee, &place);
	bool can_stay = resumable || (place.resume && !deferred->info.si_signo);
	*signal = 0;
	if (place.kind == TW_IN_RUNTIME && return_to_trap(tracee, &place)) {
		enter_phase(tracee, TW_DEFERRED_RUNNING);
	} else if (place.kind == TW_IN_STUB && !can_stay && may_step(tracee)) {
		deferred->steps++;
		deferred->stepped_from = tracee->registers.rip;
		enter_phase(tracee, TW_DEFERRED_STEPPING);
		restart(tracer, tracee, PTRACE_SINGLESTEP);
		return TW_DELIVERY_RESUMED;
	} else {
		*signal = arrive(tracee, &place, resumable);
	}
	return TW_DELIVERY_PROCEED;
}

// Untraced, the program would not fault here: the stack has no room for the probe, or the thread
// has disabled RDTSC. So the probe is skipped. False if it is too late for that.
static bool skip_probe(struct tw_lwp *tracee, const struct tw_stub_place *place)
{
	struct user_regs_struct *registers = &tracee->registers;
	const struct tw_memory *memory = tracee->memory;
	if (place->kind == TW_IN_STUB) {
		if (!place->entering_hook)
			return false;
		// PUSH and CALL have five bytes each, and the call's return pops what PUSH pushed.
		uint8_t opcode = 0;
		tw_memory_load(memory, registers->rip, &opcode, 1);
		bool pushed = opcode == 0xe8;
		registers->rsp += TW_RED_ZONE + pushed * WORD;
		go_to(tracee, registers->rip + (pushed ? 5 : 10));
		return true;
	}
	uint64_t words = tw_stubs_hook_words(memory, place, registers->rip);
	if (words == TW_HOOK_WORDS) {
		uint16_t opcode = 0;
		tw_memory_load(memory, registers->rip, &opcode, sizeof(opcode));
		go_to(tracee, place->block + (opcode == RDTSC ? place->header.tsc_fault
							      : place->header.skip_event));
		return true;
	}
	// Until all its words are pushed, a hook changes no register but RAX.
	uint64_t slot = registers->rsp + words * WORD, to;
	if (words > TW_HOOK_WORDS || !tw_memory_load(memory, slot, &to, WORD) ||
	    (words && !tw_memory_load(memory, slot - WORD, &registers->rax, WORD)))
		return false;
	tw_shadow_stack_pop(tracee);
	registers->rsp = slot + WORD + WORD + TW_RED_ZONE;
	go_to(tracee, to);
	return true;
}

enum tw_delivery tw_delivery_begin(struct tw_tracer *tracer, struct tw_lwp *tracee, int *signal)
{
	if (!tracee->memory || !*signal || *signal == SIGSTOP)
		return TW_DELIVERY_NONE;
	struct tw_stub_place place = tw_stubs_locate(tracee->memory, tracee->registers.rip);
	siginfo_t info;
	if (place.kind == TW_IN_PROGRAM || ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info))
		return TW_DELIVERY_NONE;
	if (is_fault(&info) && *signal != SIGTRAP && skip_probe(tracee, &place)) {
		*signal = 0;
		return TW_DELIVERY_PROCEED;
	}
	if (tracee->deferred.phase != TW_DEFERRED_NONE) { // one of FAULTS, sent by kill
		tracee->memory->ledger.pinned = true;
		return TW_DELIVERY_NONE;
	}
	if (!(DUMP_CORE & BIT(*signal)) && !tw_signal_has_handler(tracee, *signal))
		return TW_DELIVERY_NONE;
	tracee->deferred = (struct tw_deferred_signal){ .info = info };
	if (!is_fault(&info))
		return advance(tracer, tracee, signal);
	*signal = arrive(tracee, &place, false);
	return TW_DELIVERY_PROCEED;
}

// The instruction has faulted or hit a breakpoint. It will do so again after the handler.
static void retract_step(struct tw_lwp *tracee, const siginfo_t *info)
{
	tracee->registers.rip -= info->si_signo == SIGTRAP && info->si_code == SI_KERNEL;
	tracee->registers.eflags &= ~TW_RESUME_FLAG;
	tw_lwp_store_registers(tracee);
	tracee->deferred.steps = MAX_STEPS;
}

// Any other stop is handled as usual. The tracee then runs into the trap, and is stepped again.
static void postpone_step(struct tw_lwp *tracee)
{
	struct tw_deferred_signal *deferred = &tracee->deferred;
	deferred->phase = TW_DEFERRED_RUNNING;
	deferred->return_to = tracee->registers.rip;
	deferred->stepped_from = 0;
	go_to(tracee, deferred->trap);
}

enum tw_delivery tw_delivery_stop(struct tw_tracer *tracer, struct tw_lwp *tracee, int event,
				  int *signal)
{
	struct tw_deferred_signal *deferred = &tracee->deferred;
	if (deferred->phase == TW_DEFERRED_NONE || *signal == TW_SYSCALL_STOP)
		return TW_DELIVERY_NONE;
	siginfo_t info;
	bool raised =
		!event && !ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) && is_fault(&info);
	if (deferred->phase == TW_DEFERRED_RUNNING) {
		if (!raised || tracee->registers.rip != deferred->trap + 1)
			return TW_DELIVERY_NONE;
		go_to(tracee, deferred->return_to);
	} else if (!raised) {
		if (!tw_sigtrap_pending(tracee))
			postpone_step(tracee);
		return TW_DELIVERY_NONE;
	} else if (*signal != SIGTRAP || info.si_code != TRAP_TRACE) {
		retract_step(tracee, &info);
	}
	return advance(tracer, tracee, signal);
}

bool tw_delivery_evacuate(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	struct tw_deferred_signal *deferred = &tracee->deferred;
	if (!tw_ledger_code_at(&tracee->memory->ledger, tracee->registers.rip))
		return true;
	if (deferred->phase == TW_DEFERRED_NONE) {
		int none;
		*deferred = (struct tw_deferred_signal){ 0 };
		if (advance(tracer, tracee, &none) == TW_DELIVERY_RESUMED)
			return false;
		if (deferred->phase == TW_DEFERRED_NONE)
			return true;
	}
	// A hook that waits for tickwise is to see at once that it has gone.
	if (tw_syscall_will_restart(tracee)) {
		tracee->restart.phase = TW_RESTART_NONE;
		tracee->registers.rax = -EINTR;
		tracee->registers.orig_rax = -1;
		tw_lwp_store_registers(tracee);
	}
	restart(tracer, tracee, PTRACE_CONT);
	return false;
}
