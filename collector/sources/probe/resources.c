#include "collector/sources/probe/resources.h"

#include "base/tsc.h"
#include "collector/sources/probe/process/inspect.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

// Under a seccomp filter no more rings can be mapped, or unmapped, so a few are mapped just before.
#define SPARE_BYTES (32 << 20)
#define TSC_DISABLED "it has disabled the RDTSC instruction"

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
	drop_thread(prober, task, tsc ? tsc : tw_rdtsc(), TSC_DISABLED);
}

static bool has_ring(const struct tw_prober *prober, const struct tw_task *task)
{
	const struct tw_probed_thread *thread = tw_prober_data(prober, task);
	return thread && thread->slot && !thread->dropped;
}

// A thread that is in a hook may have its slot's address in a register, so it must wait its turn.
static void take_ring(struct tw_prober *prober, struct tw_task *task,
		      struct user_regs_struct *registers, const char *reason)
{
	const struct tw_module *module = tw_process_module_at(task->process, registers->rip);
	if (!has_ring(prober, task) || (module && module->injected))
		return;
	struct tw_probed_process *process = tw_prober_data(prober, task->process);
	struct tw_runtime runtime = tw_arena_runtime(process->arena);
	struct tw_error ignored; // it has been killed
	if (registers->gs_base - runtime.slots < runtime.slots_bytes)
		registers->gs_base = 0;
	if (tw_tracee_set_registers(&prober->session->tracee, task->tid, registers, &ignored))
		drop_thread(prober, task, tw_rdtsc(), reason);
}

// The newest threads lose their rings first. A failure leaves memory mapped until the next check.
static void shrink(struct tw_prober *prober, struct tw_process *owner, size_t allowed)
{
	struct tw_tracee *tracee = &prober->session->tracee;
	struct tw_probed_process *process = tw_prober_data(prober, owner);
	const struct tw_task *oldest = NULL;
	struct tw_error ignored;
	for (size_t i = tracee->tasks.len; i-- > 0;) {
		struct tw_task *task = tracee->tasks.items[i];
		struct user_regs_struct registers;
		if (task->process != owner)
			continue;
		oldest = task;
		if (tw_arena_slots_used(process->arena) <= allowed || !has_ring(prober, task))
			continue;
		if (tw_tracee_registers(tracee, task->tid, &registers, &ignored))
			take_ring(prober, task, &registers, TW_NO_ROOM_FOR_RING);
		tw_tracee_release(tracee, task->tid);
	}
	if (oldest && !tw_has_foreign_seccomp(oldest->tid))
		tw_arena_trim(process->arena, prober->session, oldest, &ignored);
}

void tw_prober_fit_limit(struct tw_prober *prober, struct tw_process *owner, uint64_t limit)
{
	const struct tw_probed_process *process = tw_prober_data(prober, owner);
	if (!process || !process->arena || owner->shares_memory)
		return;
	size_t allowed = tw_arena_slots_allowed(process->arena, owner->pid, limit);
	if (tw_arena_slots_mapped(process->arena) > allowed && !tw_has_foreign_seccomp(owner->pid))
		shrink(prober, owner, allowed);
}

static void before_limit(struct tw_prober *prober, const struct tw_task *task, int32_t pid,
			 int resource, uint64_t address)
{
	const struct tw_task *target = pid ? tw_tracee_task(&prober->session->tracee, pid) : task;
	struct rlimit limit;
	struct tw_error ignored; // the call only reads the limit, or will fail
	if (target && resource == RLIMIT_AS &&
	    tw_tracee_read(task->process, address, &limit, sizeof(limit), &ignored))
		tw_prober_fit_limit(prober, target->process, limit.rlim_cur);
}

// Without privilege, PR_SET_NO_NEW_PRIVS must precede a filter, however that is installed.
static void before_prctl(struct tw_prober *prober, struct tw_task *task, struct tw_arena *arena,
			 struct user_regs_struct *registers)
{
	int option = (int)registers->rdi;
	size_t wanted = TW_MAX(SPARE_BYTES / prober->settings.ring_bytes, 1);
	size_t spare = tw_arena_slots_mapped(arena) - tw_arena_slots_used(arena);
	struct tw_error ignored; // a thread that finds no ring gets a note then
	if ((option == PR_SET_TSC && (int)registers->rsi == PR_TSC_SIGSEGV) ||
	    (option == PR_SET_SECCOMP && registers->rsi == SECCOMP_MODE_STRICT)) {
		tw_arena_header(arena)->tsc_faulted = true;
		take_ring(prober, task, registers, TSC_DISABLED);
	} else if ((option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP) && spare < wanted &&
		   !tw_has_foreign_seccomp(task->tid)) {
		tw_arena_reserve(arena, prober->session, task, wanted - spare, &ignored);
	}
}

void tw_prober_before_confining(struct tw_prober *prober, struct tw_task *task, long syscall_number)
{
	struct tw_tracee *tracee = &prober->session->tracee;
	const struct tw_probed_process *process = tw_prober_data(prober, task->process);
	struct user_regs_struct at;
	struct tw_error ignored;
	if (!process->arena || !tw_tracee_registers(tracee, task->tid, &at, &ignored))
		return;
	if (syscall_number == SYS_prctl)
		before_prctl(prober, task, process->arena, &at);
	else if (syscall_number == SYS_setrlimit)
		before_limit(prober, task, 0, (int)at.rdi, at.rsi);
	else
		before_limit(prober, task, (int32_t)at.rdi, (int)at.rsi, at.rdx);
	tw_tracee_release(tracee, task->tid);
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
