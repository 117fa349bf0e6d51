#include "collector/ptrace/guardian/deadlines.h"

#include "base/cleanup.h"
#include "base/tsc.h"
#include "collector/ptrace/guardian/inject.h"
#include "collector/ptrace/guardian/invalidate.h"
#include "collector/ptrace/guardian/restart.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/stops.h"
#include "collector/ptrace/procfs.h"

#define TICK_NS TW_SHORTEST_HOLD_NS
// How long a thread waits for a tickwise that uses no CPU time; for one that is at work; and for
// one that is at work on a program that has yet to start, whose symbols may be large.
#define IDLE_LIMIT_NS (1000 * TW_MS)
#define BUSY_LIMIT_NS (5000 * TW_MS)
#define STARTING_LIMIT_NS (60000 * TW_MS)
// How long a new thread waits for its parent's event: if a thread has died in a fork, and if not.
#define ORPHAN_LIMIT_NS (100 * TW_MS)
#define PARENT_LIMIT_NS (2000 * TW_MS)
#define SAMPLES_PER_TICK 2

static bool client_is_stuck(struct tw_tracer *tracer, uint64_t now)
{
	char state = tw_procfs_state(tracer->client.pid, NULL);
	clockid_t clock;
	struct timespec used = { 0 };
	if (clock_getcpuclockid(tracer->client.pid, &clock) == 0)
		clock_gettime(clock, &used);
	if (state == 'R' || used.tv_nsec != tracer->client.cpu_time_ns)
		tracer->client.active_at = now;
	tracer->client.cpu_time_ns = used.tv_nsec;
	return state == 'T' || now - tracer->client.active_at > IDLE_LIMIT_NS;
}

static bool has_waited_enough(struct tw_tracer *tracer, const struct tw_lwp *tracee, uint64_t since)
{
	uint64_t now = tw_guardian_clock();
	if (now - since < TW_SHORTEST_HOLD_NS)
		return false;
	if (!tracer->stalled_at && !client_is_stuck(tracer, now) &&
	    now - since < (tracee->mode.starting ? STARTING_LIMIT_NS : BUSY_LIMIT_NS))
		return false;
	tracer->stalled_at = tracer->stalled_at ? tracer->stalled_at : since;
	return true;
}

static bool is_overdue(struct tw_tracer *tracer, const struct tw_lwp *tracee, uint64_t now)
{
	if (tracee->state != TW_LWP_STOPPED)
		return false;
	if (!tracee->memory)
		return now - tracee->held_at >
		       (tracer->dead_forker ? ORPHAN_LIMIT_NS : PARENT_LIMIT_NS);
	if (tracee->held)
		return has_waited_enough(tracer, tracee, tracee->held_at);
	return tracee->reported && ((tracee->event.flags & TW_EVENT_NOT_HELD) ||
				    has_waited_enough(tracer, tracee, tracee->event.clock));
}

static void release(struct tw_tracer *tracer, struct tw_lwp *tracee)
{
	if (!tracee->memory) {
		tw_tracer_adopt(tracer, tracee);
		return;
	}
	bool at_trap = tracee->reported && (tracee->event.flags & TW_STOP_TRAP);
	if (tracee->reported && !(tracee->event.flags & TW_EVENT_NOT_HELD))
		tracee->released_tsc = tracer->released_tsc = tw_rdtsc();
	tracee->held = false;
	if (at_trap) {
		tw_step_over_trap(tracer, tracee, NULL);
		return;
	}
	tw_tracer_set_reported(tracer, tracee, false);
	tw_tracer_proceed(tracer, tracee, 0);
}

static void check_timeout(struct tw_tracer *tracer, struct tw_lwp *tracee, uint64_t now)
{
	if (tracee->restart.phase != TW_RESTART_PARKED || !tracee->restart.deadline)
		return;
	tw_restart_refine_deadline(tracee);
	if (tracee->restart.deadline <= now)
		tw_lwp_interrupt(tracee);
	else
		tw_tracer_wake_at(tracer, tracee->restart.deadline);
}

// An ignored signal wakes a thread without warning, so a few are sampled at each tick, in turn.
// Main threads have turns of their own, since the kernel prefers them for signals.
static void sample_some(struct tw_tracer *tracer, size_t *cursor, bool main_threads)
{
	const struct tw_map *map = &tracer->by_tid;
	for (size_t tried = 0, taken = 0; tried < map->cap && taken < SAMPLES_PER_TICK; tried++) {
		const struct tw_map_slot *slot = &map->slots[++*cursor % map->cap];
		struct tw_lwp *tracee = slot->used ? tw_lwp_of(slot) : NULL;
		if (!tracee || (tracee->tid == tracee->pid) != main_threads ||
		    !tw_lwp_needs_sleep_sample(tracee))
			continue;
		tw_sleep_refresh(&tracee->sleep, tracee->tid);
		taken++;
	}
}

// Probes wait for tickwise too, up to a timeout in the memory that it shares with them. While it is
// stopped and the program is not, that timeout is zero.
static void check_probe_timeouts(struct tw_tracer *tracer)
{
	static unsigned ticks_stopped;
	bool was_stopped = ticks_stopped > 1;
	ticks_stopped = tw_procfs_state(tracer->client.pid, NULL) == 'T' ? ticks_stopped + 1 : 0;
	tw_map_each(slot, &tracer->by_tid) {
		struct tw_lwp *tracee = tw_lwp_of(slot);
		if ((was_stopped || ticks_stopped > 1) && tracee->memory && !tracee->leaving)
			tw_memory_cut_timeouts(tracee->memory,
					       ticks_stopped > 1 && !tracee->group_stopped);
	}
}

// A thread that is not stepped can lower the limit unseen, and so can another process.
static void check_limits(const struct tw_tracer *tracer)
{
	tw_map_each(slot, &tracer->by_tid) {
		struct tw_lwp *tracee = tw_lwp_of(slot);
		if (tracee->tid == tracee->pid && !tracee->leaving &&
		    tw_invalidate_check_limit(tracee))
			tw_lwp_interrupt(tracee);
	}
}

void tw_deadlines_run(struct tw_tracer *tracer)
{
	static size_t cursors[2];
	static uint64_t next_tick;
	uint64_t now = tw_guardian_clock();
	if (now >= next_tick) {
		next_tick = now + TICK_NS;
		if (!tracer->steps.settings.ring_bytes) // those wait for a snapshot
			tw_tracer_flush(tracer);
		check_probe_timeouts(tracer);
		check_limits(tracer);
		sample_some(tracer, &cursors[0], true);
		sample_some(tracer, &cursors[1], false);
	}
	tracer->next_deadline = next_tick;
	// Releasing a thread can change the table. Any that is left out has the next tick.
	tw_cleanup(tw_vec_free) TW_VEC(int32_t) overdue = { 0 };
	tw_map_each(slot, &tracer->by_tid) {
		check_timeout(tracer, tw_lwp_of(slot), now);
		if (is_overdue(tracer, tw_lwp_of(slot), now))
			(void)tw_vec_push(&overdue, tw_lwp_of(slot)->tid);
	}
	tw_vec_each(tid, &overdue) {
		struct tw_lwp *tracee = tw_tracer_find(tracer, *tid);
		if (tracee && is_overdue(tracer, tracee, tw_guardian_clock()))
			release(tracer, tracee);
	}
}

void tw_deadlines_heard(struct tw_tracer *tracer)
{
	if (!tracer->stalled_at)
		return;
	struct tw_ptrace_event event = {
		.kind = TW_PTRACE_STALLED,
		.args = { tw_guardian_clock() - tracer->stalled_at, tracer->unreported },
	};
	tracer->stalled_at = tracer->unreported = 0;
	tw_tracer_send_event(tracer, &event);
}
