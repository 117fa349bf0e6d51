#include "collector/ptrace/guardian/detach.h"

#include "base/cleanup.h"
#include "collector/ptrace/guardian/departure.h"
#include "collector/ptrace/guardian/give_back.h"
#include "collector/ptrace/guardian/patching.h"
#include "collector/ptrace/guardian/resume.h"
#include "collector/ptrace/guardian/stops.h"

#define STOP_WAIT_NS (2 * TW_MS)
#define PARENTS_WAIT_NS (1000 * TW_MS)

static struct tw_memory *find_staying(const struct tw_tracer *tracer)
{
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->memory && !tw_lwp_of(slot)->leaving)
			return tw_lwp_of(slot)->memory;
	return NULL;
}

bool tw_detach_is_due(const struct tw_tracer *tracer)
{
	return find_staying(tracer) != NULL;
}

// One at a time, so that a crowd of woken threads does not take the CPUs from those at work.
static void send_off(struct tw_tracer *tracer, int32_t tid)
{
	struct tw_lwp *tracee = tw_tracer_find(tracer, tid);
	if (!tracee || tracee->disarmed)
		return;
	if (tracee->state == TW_LWP_STOPPED) {
		tw_tracer_proceed(tracer, tracee, 0);
		return;
	}
	tw_lwp_interrupt(tracee);
	uint64_t limit = tw_guardian_clock() + STOP_WAIT_NS;
	while (tracee && !tracee->disarmed && tw_tracer_wait(tracer, limit))
		tracee = tw_tracer_find(tracer, tid);
}

static void find_parents(struct tw_tracer *tracer)
{
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_check_children(tw_lwp_of(slot)))
			tracer->parents_deadline = tw_guardian_clock() + PARENTS_WAIT_NS;
}

void tw_detach_continue(struct tw_tracer *tracer)
{
	while (tw_tracer_drop_lost(tracer))
		continue;
	tw_give_back(tracer);
	tw_cleanup(tw_vec_free) TW_VEC(int32_t) ready = { 0 };
	tw_map_each(slot, &tracer->by_tid)
		if (tw_lwp_of(slot)->waits_for_parents &&
		    !tw_departure_awaits_parents(tracer, tw_lwp_of(slot)))
			(void)tw_vec_push(&ready, tw_lwp_of(slot)->tid); // or at the next call
	tw_vec_each(tid, &ready) {
		struct tw_lwp *tracee = tw_tracer_find(tracer, *tid);
		if (!tracee || !tracee->waits_for_parents)
			continue;
		tw_lwp_interrupt(tracee);
		uint64_t limit = tw_guardian_clock() + STOP_WAIT_NS;
		while (tracee && tracee->waits_for_parents && tw_tracer_wait(tracer, limit))
			tracee = tw_tracer_find(tracer, *tid);
		if (tracee)
			tracee->waits_for_parents = false;
	}
}

void tw_detach_all(struct tw_tracer *tracer)
{
	if (!tracer->detaching)
		find_parents(tracer);
	tracer->detaching = true;
	tracer->steps.outbox = NULL;
	for (struct tw_memory *memory; (memory = find_staying(tracer));) {
		tw_patching_revert_all(tracer, memory);
		tw_tracer_poll(tracer);
	}
	tw_cleanup(tw_vec_free) TW_VEC(int32_t) stopped = { 0 }, running = { 0 };
	tw_map_each(slot, &tracer->by_tid) {
		struct tw_lwp *tracee = tw_lwp_of(slot);
		bool listed = tracee->state == TW_LWP_STOPPED ? tw_vec_push(&stopped, tracee->tid)
							      : tw_vec_push(&running, tracee->tid);
		if (!listed)
			tw_lwp_interrupt(tracee);
	}
	tw_vec_each(tid, &stopped)
		send_off(tracer, *tid);
	tw_vec_each(tid, &running)
		send_off(tracer, *tid);
	tw_detach_continue(tracer);
}
