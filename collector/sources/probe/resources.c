#include "collector/sources/probe/resources.h"

#include "collector/sources/probe/process/inspect.h"

#include <sys/syscall.h>

// What the ring holds is still saved. `tsc` is when the thread was last known to be recorded.
static void drop_thread(struct tw_prober *prober, struct tw_task *task, uint64_t tsc,
			const char *reason)
{
	struct tw_probed_process *process = tw_prober_data(prober, task->process);
	struct tw_probed_thread *thread = tw_prober_data(prober, task);
	tw_arena_revoke_slot(process->arena, thread->slot);
	thread->dropped = true;
	thread->slot->open_count = 0;
	thread->stopped_tsc = thread->stopped_tsc ? TW_MIN(thread->stopped_tsc, tsc) : tsc;
	if (!prober->noted_dropped)
		tw_note(prober->session->notes, "thread %d has lost its probes: %s", task->tid,
			reason);
	prober->noted_dropped = true;
	if (prober->filter.records)
		tw_writer_untraced(prober->session->writer, tw_session_stamp(prober->session, task),
				   TW_CAUSE_NO_RING);
}

void tw_prober_check_tsc(struct tw_prober *prober, struct tw_task *task)
{
	const struct tw_probed_thread *thread = tw_prober_data(prober, task);
	struct tw_slot *slot = thread ? thread->slot : NULL;
	if (!slot || !slot->tsc_faulted || thread->dropped)
		return;
	uint64_t last = (slot->head - 1) & -sizeof(struct tw_probe_event);
	uint64_t tsc = tw_slot_event(slot, prober->settings.ring_bytes - 1, last)->tsc;
	drop_thread(prober, task, tsc ? tsc : __rdtsc(), "it has disabled the RDTSC instruction");
}

// A thread that is in a hook may have its slot's address in a register, so it must wait its turn.
static void take_ring(struct tw_prober *prober, struct tw_task *task,
		      struct user_regs_struct *registers)
{
	const struct tw_probed_thread *thread = tw_prober_data(prober, task);
	const struct tw_module *module = tw_process_module_at(task->process, registers->rip);
	if (!thread || !thread->slot || thread->dropped || (module && module->injected))
		return;
	struct tw_probed_process *process = tw_prober_data(prober, task->process);
	struct tw_runtime runtime = tw_arena_runtime(process->arena);
	struct tw_error ignored; // it has been killed
	if (registers->gs_base - runtime.slots < runtime.slots_bytes)
		registers->gs_base = 0;
	if (tw_tracee_set_registers(&prober->session->tracee, task->tid, registers, &ignored))
		drop_thread(
			prober, task, __rdtsc(),
			"the program's RLIMIT_AS leaves no room for its ring; a smaller --buffer fits more");
}

// The newest threads lose their rings first.
static void shrink(struct tw_prober *prober, struct tw_process *owner, size_t allowed)
{
	struct tw_tracee *tracee = &prober->session->tracee;
	struct tw_probed_process *process = tw_prober_data(prober, owner);
	const struct tw_task *stopped = NULL;
	struct tw_error ignored; // a failure leaves the memory mapped, and its process is dying
	for (size_t i = tracee->tasks.len; i-- > 0;) {
		struct tw_task *task = tracee->tasks.items[i];
		struct user_regs_struct registers;
		if (task->process != owner ||
		    !tw_tracee_registers(tracee, task->tid, &registers, &ignored))
			continue;
		stopped = task;
		if (tw_arena_slots_used(process->arena) > allowed)
			take_ring(prober, task, &registers);
		tw_tracee_release(tracee, task->tid);
	}
	if (stopped && !tw_has_foreign_seccomp(stopped->tid))
		tw_arena_trim(process->arena, prober->session, stopped, &ignored);
}

bool tw_prober_fit_limit(struct tw_prober *prober, struct tw_process *owner, uint64_t limit,
			 struct tw_error *err)
{
	(void)err;
	const struct tw_probed_process *process = tw_prober_data(prober, owner);
	if (!process || !process->arena || owner->shares_memory)
		return true;
	size_t allowed = tw_arena_slots_allowed(process->arena, owner->pid, limit);
	if (tw_arena_slots_mapped(process->arena) <= allowed || tw_has_foreign_seccomp(owner->pid))
		return true;
	shrink(prober, owner, allowed);
	return true;
}

// No thread can be in them: it would return to the library.
bool tw_prober_unmap_unused_stubs(struct tw_prober *prober, const struct tw_task *task,
				  struct tw_error *err)
{
	struct tw_probed_process *process = tw_prober_data(prober, task->process);
	if (!process->unused_stubs.len || tw_has_foreign_seccomp(task->tid))
		return true;
	while (process->unused_stubs.len) {
		uint64_t address = process->unused_stubs.items[--process->unused_stubs.len];
		struct tw_module *stubs = tw_process_module_at(task->process, address);
		if (!stubs || !stubs->injected)
			continue;
		if (!tw_checked_syscall(prober->session, task, SYS_munmap,
					(uint64_t[6]){ stubs->start, stubs->end - stubs->start },
					"unmap the probes' code", &address, err))
			return false;
		tw_process_remove_module(task->process, stubs);
	}
	return true;
}
