/* affinity.c: keeps the guardian and a lone stepped thread on one CPU, which halves a step's cost.
 *
 * The thread gets its own affinity back for every system call, so it cannot tell. With more
 * threads it is left alone: one of them could read or set the affinity of another. */
#include "collector/ptrace/guardian/ward.h"

#define STEPS_BEFORE 32   // code that makes system calls all the time would gain nothing
#define STEPS_PINNED 8192 // then the scheduler may find a better CPU

static bool pin_both(struct tw_wards *wards, struct tw_ward *ward)
{
	int cpu = sched_getcpu();
	if (cpu < 0 || sched_getaffinity(0, sizeof(cpu_set_t), &wards->own_cpus) != 0 ||
	    sched_getaffinity(ward->tid, sizeof(cpu_set_t), &wards->pinned_cpus) != 0 ||
	    !CPU_ISSET(cpu, &wards->pinned_cpus))
		return false;
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
	sched_setaffinity(ward->tid, sizeof(one), &one);
	return true;
}

void tw_ward_keep_near(struct tw_wards *wards, struct tw_ward *ward)
{
	if (wards->by_tid.len > 1)
		return;
	if (++wards->steps_in_a_row == STEPS_BEFORE && pin_both(wards, ward))
		wards->pinned = ward->tid;
	if (wards->steps_in_a_row == STEPS_PINNED)
		tw_wards_unpin(wards);
}

void tw_wards_unpin(struct tw_wards *wards)
{
	if (wards->pinned) {
		sched_setaffinity(wards->pinned, sizeof(cpu_set_t), &wards->pinned_cpus);
		sched_setaffinity(0, sizeof(cpu_set_t), &wards->own_cpus);
	}
	wards->pinned = 0;
	wards->steps_in_a_row = 0;
}
