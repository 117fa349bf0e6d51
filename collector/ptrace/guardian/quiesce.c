#include "collector/ptrace/guardian/quiesce.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/stops.h"
#include "collector/ptrace/procfs.h"

#include <errno.h>

// Up to this many threads are simply stopped together.
#define FEW_THREADS 8
#define CHECK_NS (2 * TW_MS)
#define LONGEST_WAIT_NS (1000 * TW_MS)

typedef TW_VEC(int32_t) tid_list;

// The parent of a vfork can stop only when its child has gone on, so that cannot wait for tickwise.
static void release_vfork_child(struct tw_tracer *tracer, int32_t parent_tid)
{
	tw_map_each(slot, &tracer->by_tid) {
		struct tw_lwp *child = tw_lwp_of(slot);
		if (child->parent_tid != parent_tid || !child->reported || child->held ||
		    child->event.kind != TW_PTRACE_FORK ||
		    !(child->event.flags & TW_FORK_SHARES_MEMORY))
			continue;
		child->released_tsc = tw_rdtsc();
		tw_tracer_set_reported(tracer, child, false);
		tw_tracer_proceed(tracer, child, 0);
		return;
	}
}

struct tw_lwp *tw_quiesce_thread(struct tw_tracer *tracer, int32_t tid)
{
	struct tw_lwp *tracee = tw_tracer_find(tracer, tid);
	errno = ESRCH;
	if (!tracee)
		return NULL;
	errno = EBUSY;
	if (tracee->injection.phase != TW_INJECTION_NONE)
		return NULL;
	uint64_t began = tw_guardian_clock(), limit = began + LONGEST_WAIT_NS;
	uint64_t exec_serial = tracee->exec_serial;
	tracee->held = true;
	if (tracee->state != TW_LWP_STOPPED)
		tw_lwp_interrupt(tracee);
	while (tracee->state != TW_LWP_STOPPED) {
		if (tracee->state == TW_LWP_VFORKING)
			release_vfork_child(tracer, tid);
		bool in_time = tw_tracer_wait(tracer, limit);
		tracee = tw_tracer_find(tracer, tid);
		errno = ESRCH;
		if (!tracee || tracee->exec_serial != exec_serial)
			return NULL;
		if (!in_time && limit - began < TW_STARVED_NS &&
		    tw_procfs_state(tid, NULL) != 'D') {
			limit += LONGEST_WAIT_NS;
		} else if (!in_time) {
			tracee->held = false;
			errno = EBUSY;
			return NULL;
		}
	}
	tracee->held_at = tw_guardian_clock();
	return tracee;
}

// A thread in a fork counts as running, here and in is_safely_asleep. If the code changed
// meanwhile, the child's copy would not match the log of patches that it inherits.
static bool may_run(const struct tw_lwp *tracee, const struct tw_memory *memory)
{
	if (!tracee || tracee->memory != memory || tracee->state != TW_LWP_RUNNING)
		return false;
	return !tw_lwp_is_parked(tracee) || (tracee->pending == TW_PENDING_SYSCALL_EXIT &&
					     tw_syscall_may_fork((long)tracee->registers.orig_rax));
}

// Has each sleeping thread restart its system call parked, one at a time, while the others run.
static void park_sleepers(struct tw_tracer *tracer, const struct tw_memory *memory)
{
	tw_cleanup(tw_vec_free) tid_list tids = { 0 };
	tw_map_each(slot, &tracer->by_tid)
		if (may_run(tw_lwp_of(slot), memory) && !tw_lwp_of(slot)->mode.stepped)
			(void)tw_vec_push(&tids, tw_lwp_of(slot)->tid); // or the pause is longer
	for (size_t i = 0; tids.len > FEW_THREADS && i < tids.len; i++) {
		struct tw_lwp *tracee = tw_tracer_find(tracer, tids.items[i]);
		if (!may_run(tracee, memory) || !tw_sleep_sample(&tracee->sleep, tracee->tid))
			continue;
		tw_lwp_interrupt_sampled(tracee);
		uint64_t last_stop = tracee->stopped_tsc, limit = tw_guardian_clock() + CHECK_NS;
		while (may_run(tracee, memory) &&
		       (tracee->stopped_tsc == last_stop ||
			tracee->restart.phase != TW_RESTART_NONE) &&
		       tw_tracer_wait(tracer, limit))
			tracee = tw_tracer_find(tracer, tids.items[i]);
	}
}

// An interrupted thread that sleeps in the kernel will stop before its next instruction.
static bool is_safely_asleep(const struct tw_lwp *tracee)
{
	long number = tw_lwp_current_syscall(tracee);
	return number != TW_NOT_BLOCKED && !tw_syscall_may_fork(number);
}

static bool any_may_run(const struct tw_tracer *tracer, bool look_closely)
{
	tw_map_each(slot, &tracer->by_tid)
		if (may_run(tw_lwp_of(slot), tracer->quiesced) &&
		    !(look_closely && is_safely_asleep(tw_lwp_of(slot))))
			return true;
	return false;
}

void tw_quiesce_begin(struct tw_tracer *tracer, struct tw_memory *memory)
{
	memory->users++;
	park_sleepers(tracer, memory);
	tw_map_each(slot, &tracer->by_tid) {
		struct tw_lwp *tracee = tw_lwp_of(slot);
		tracee->awake_at_pause = may_run(tracee, memory);
		if (tracee->awake_at_pause && !tracee->mode.stepped &&
		    tw_sleep_sample(&tracee->sleep, tracee->tid)) {
			tw_sleep_convert(&tracee->sleep);
			tracee->awake_at_pause = false;
		}
	}
	uint64_t limit = tw_guardian_clock() + LONGEST_WAIT_NS;
	tracer->quiesced_tsc = tw_rdtsc();
	tracer->quiesced = memory;
	tw_map_each(slot, &tracer->by_tid)
		if (may_run(tw_lwp_of(slot), memory))
			tw_lwp_interrupt_sampled(tw_lwp_of(slot));
	for (bool quiet = false; any_may_run(tracer, quiet) && tw_guardian_clock() < limit;)
		quiet = !tw_tracer_wait(tracer, tw_guardian_clock() + CHECK_NS);
}

// A wait that overlaps a hold reads as part of it, so a sleeper's begins only with its stop.
static void describe_pause(const struct tw_tracer *tracer, struct tw_pause *pause)
{
	pause->end = tw_rdtsc();
	pause->count = 0;
	tw_map_each(slot, &tracer->by_tid) {
		const struct tw_lwp *tracee = tw_lwp_of(slot);
		uint64_t stopped = tracee->awake_at_pause ? 0 : tracee->stopped_tsc;
		if (tracee->memory == tracer->quiesced && tracee->state == TW_LWP_STOPPED &&
		    pause->count < TW_MAX_PAUSED)
			pause->threads[pause->count++] =
				(struct tw_paused_thread){ tracee->tid,
							   TW_MAX(stopped, tracer->quiesced_tsc) };
	}
}

void tw_quiesce_end(struct tw_tracer *tracer, struct tw_pause *pause)
{
	if (pause)
		describe_pause(tracer, pause);
	struct tw_memory *memory = tw_take(tracer->quiesced);
	// Detaching a tracee can move another to a slot of the map that was visited, so repeat.
	for (size_t before = 0; before != tracer->by_tid.len;) {
		before = tracer->by_tid.len;
		tw_map_each(slot, &tracer->by_tid)
			if (tw_lwp_of(slot)->memory == memory &&
			    tw_lwp_of(slot)->state == TW_LWP_STOPPED)
				tw_tracer_proceed(tracer, tw_lwp_of(slot), 0);
	}
	tw_memory_release(memory);
}
