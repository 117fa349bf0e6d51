#include "collector/ptrace/guardian/departure.h"

#include "collector/ptrace/detour.h"
#include "collector/ptrace/guardian/delivery.h"
#include "collector/ptrace/guardian/handlers.h"
#include "collector/ptrace/guardian/signals.h"

#include <sys/ucontext.h>

// What looks like a signal frame may be the remains of one, over which a probe has since written an
// address of its own.
static bool is_whole_frame(const struct tw_memory *memory, uint64_t frame)
{
	enum { KNOWN_FLAGS = 7, LARGEST_XSAVE_AREA = 1 << 16 };
	ucontext_t saved;
	if (!tw_memory_load(memory, frame, &saved, offsetof(ucontext_t, uc_sigmask)) ||
	    saved.uc_flags & ~KNOWN_FLAGS || saved.uc_link)
		return false;
	// Unless it is on an alternate stack, the kernel puts it just below the interrupted code's.
	uint64_t xsave_area = (uintptr_t)saved.uc_mcontext.fpregs;
	return frame - (uintptr_t)saved.uc_stack.ss_sp < saved.uc_stack.ss_size ||
	       saved.uc_mcontext.gregs[REG_RSP] - xsave_area < LARGEST_XSAVE_AREA;
}

// A tw_detour_fn.
static uint64_t out_of_stubs(void *context, uint64_t address, uint64_t frame)
{
	struct tw_memory *memory = context;
	if (!tw_ledger_code_at(&memory->ledger, address))
		return 0;
	struct tw_stub_place place = tw_stubs_locate(memory, address);
	if (place.kind == TW_IN_STUB && !place.depth)
		return place.origin;
	memory->ledger.pinned |= !frame || is_whole_frame(memory, frame);
	return 0;
}

// The words may have been reused since, and then hold anything.
static void restore_references(struct tw_memory *memory)
{
	tw_map_each(slot, &memory->ledger.stub_references) {
		uint64_t address;
		if (!tw_memory_load(memory, slot->key, &address, sizeof(address)))
			continue;
		struct tw_stub_place place = tw_stubs_locate(memory, address);
		if (place.kind == TW_IN_STUB && !place.depth)
			tw_memory_store(memory, slot->key, &place.origin, sizeof(place.origin));
	}
	tw_map_free(&memory->ledger.stub_references);
}

bool tw_departure_prepare(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	struct tw_memory *memory = tracee->memory;
	if (!memory || !memory->ledger.mappings.len || tracee->disarmed)
		return true;
	// If patches are left, so are their stubs, and only a deferred signal needs attention.
	if (memory->ledger.still_patched && tracee->deferred.phase == TW_DEFERRED_NONE) {
		tw_handlers_settle_all(tracee);
		return true;
	}
	if (!tw_delivery_evacuate(tracer, tracee))
		return false;
	tracee->handler_count = 0;
	restore_references(memory);
	tw_detour_thread(tracee->tid, tw_memory_fd(memory), &tracee->registers, out_of_stubs,
			 memory);
	if (!memory->ledger.pinned && tw_ledger_at(&memory->ledger, tracee->registers.gs_base))
		tracee->registers.gs_base = 0;
	tw_lwp_store_registers(tracee);
	return true;
}

// One thread waits: a sleeping one if there is any, since no work stops while that makes our calls.
// The main thread waits too, as that seldom exits.
bool tw_departure_must_wait(const struct tw_tracer *tracer, const struct tw_lwp *tracee)
{
	struct tw_ledger *ledger = tracee->memory ? &tracee->memory->ledger : NULL;
	if (!ledger || !tw_ledger_is_due(ledger))
		return false;
	const struct tw_lwp *waiting = tw_tracer_find(tracer, ledger->waiting_tid);
	bool sleeps = tw_syscall_will_restart(tracee);
	if (!waiting || waiting->memory != tracee->memory || !waiting->disarmed ||
	    (sleeps && !ledger->waiter_sleeps)) {
		ledger->waiting_tid = tracee->tid;
		ledger->waiter_sleeps = sleeps;
	}
	return ledger->waiting_tid == tracee->tid || tracee->tid == tracee->pid;
}

// One that only has a system call to finish may take for ever.
bool tw_departure_awaits_parents(const struct tw_tracer *tracer, const struct tw_lwp *tracee)
{
	if (tw_guardian_clock() >= tracer->parents_deadline)
		return false;
	tw_map_each(slot, &tracer->by_tid) {
		const struct tw_lwp *other = tw_lwp_of(slot);
		bool is_sibling = other->pid == tracee->pid && !tracee->is_parent;
		if (other->is_parent && (is_sibling || other->tid == tracee->parent_tid) &&
		    (!other->disarmed || other->waits_to_give_back || other->waits_for_parents))
			return true;
	}
	return false;
}
