#include "collector/ptrace/guardian/handlers.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#define SAVED_RIP offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])
// A stack pointer that is further below a signal frame is taken to be on another stack.
#define HANDLER_STACK_BYTES (1 << 20)
// A frame that a search has found may be the remains of an earlier signal, which never returns.
#define ADOPTED_STOPS 1000

static uint64_t word_at(const struct tw_lwp *tracee, uint64_t address)
{
	uint64_t word;
	return tw_memory_load(tracee->memory, address, &word, sizeof(word)) ? word : 0;
}

static bool is_intact(const struct tw_lwp *tracee, const struct tw_handler *handler)
{
	return word_at(tracee, handler->context - sizeof(uint64_t)) == handler->restorer;
}

static void forget(struct tw_lwp *tracee, size_t index)
{
	struct tw_handler *handler = &tracee->handlers[index];
	memmove(handler, handler + 1, (--tracee->handler_count - index) * sizeof(*handler));
}

// Makes the context safe to return to at any time, and stops following its handler. That may have
// changed the address, as one does that skips a faulting instruction.
static void settle(struct tw_lwp *tracee, size_t index, bool returns_now)
{
	const struct tw_handler *handler = &tracee->handlers[index];
	struct tw_memory *memory = tracee->memory;
	uint64_t at = handler->context + SAVED_RIP, ip = word_at(tracee, at);
	uint64_t to = ip == handler->origin ? handler->resume
					    : tw_stubs_runnable(memory, handler->block, ip);
	if (to != ip && (returns_now || is_intact(tracee, handler))) {
		if (!returns_now && !tw_map_insert(&memory->ledger.stub_references, at))
			memory->ledger.pinned = true;
		tw_memory_store(memory, at, &to, sizeof(to));
	}
	forget(tracee, index);
}

void tw_handlers_expect(struct tw_lwp *tracee, const struct tw_stub_place *place)
{
	if (tracee->handler_count == TW_COUNT(tracee->handlers))
		settle(tracee, 0, false);
	tracee->handlers[tracee->handler_count++] = (struct tw_handler){
		.block = place->block,
		.origin = place->origin,
		.resume = place->resume
				  ? place->resume
				  : tw_stubs_runnable(tracee->memory, place->block, place->origin),
	};
	// It will stop again before the handler's first instruction.
	tw_ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
}

bool tw_handlers_adopt(struct tw_lwp *tracee, uint64_t context, uint64_t origin, uint64_t resume)
{
	const struct tw_ledger_range *block = tw_ledger_code_at(&tracee->memory->ledger, resume);
	if (!block || tw_stubs_runnable(tracee->memory, block->start, origin) != resume)
		return false;
	for (size_t i = tracee->handler_count; i-- > 0;)
		if (tracee->handlers[i].context == context)
			forget(tracee, i);
	if (tracee->handler_count == TW_COUNT(tracee->handlers))
		return false;
	struct tw_handler *outermost = tracee->handlers;
	memmove(outermost + 1, outermost, tracee->handler_count++ * sizeof(*outermost));
	*outermost = (struct tw_handler){ .context = context,
					  .restorer = word_at(tracee, context - sizeof(uint64_t)),
					  .origin = origin,
					  .resume = resume,
					  .block = block->start,
					  .stops_left = ADOPTED_STOPS };
	return true;
}

// The kernel passes every handler its context in RDX, just above its return address.
static void find_context(struct tw_lwp *tracee)
{
	struct user_regs_struct *registers = &tracee->registers;
	struct tw_handler *handler = &tracee->handlers[tracee->handler_count - 1];
	if (registers->rdx != registers->rsp + sizeof(uint64_t) ||
	    word_at(tracee, registers->rdx + SAVED_RIP) != handler->origin) {
		if (registers->rip == handler->origin) { // the signal was ignored after all
			registers->rip = handler->resume;
			tw_lwp_store_registers(tracee);
		}
		tracee->handler_count--;
		return;
	}
	handler->context = registers->rdx;
	handler->restorer = word_at(tracee, registers->rsp);
	for (size_t i = tracee->handler_count - 1; i-- > 0;)
		if (tracee->handlers[i].context == registers->rdx) // that one left by longjmp
			forget(tracee, i);
}

// A child returns through its own copy of the context, and is followed there unless it is untraced.
static bool forks_untraced(const struct tw_lwp *tracee)
{
	const struct user_regs_struct *call = &tracee->registers;
	return (call->orig_rax == SYS_clone && (call->rdi & CLONE_UNTRACED)) ||
	       (call->orig_rax == SYS_clone3 && (word_at(tracee, call->rdi) & CLONE_UNTRACED));
}

void tw_handlers_stop(struct tw_lwp *tracee, int signal)
{
	if (tracee->handler_count && !tracee->handlers[tracee->handler_count - 1].context)
		find_context(tracee);
	if (signal != TW_SYSCALL_STOP)
		return;
	const struct user_regs_struct *registers = &tracee->registers;
	for (size_t i = tracee->handler_count; i-- > 0;) {
		struct tw_handler *handler = &tracee->handlers[i];
		bool returns = registers->orig_rax == SYS_rt_sigreturn &&
			       registers->rsp == handler->context;
		// It may have left for good, or switched to a fiber and be back later.
		bool has_left = handler->context - registers->rsp > HANDLER_STACK_BYTES ||
				!is_intact(tracee, handler);
		bool expired = handler->stops_left && !--handler->stops_left;
		if (returns || has_left || expired || forks_untraced(tracee))
			settle(tracee, i, returns);
	}
}

void tw_handlers_settle_all(struct tw_lwp *tracee)
{
	while (tracee->handler_count)
		settle(tracee, 0, false);
}
