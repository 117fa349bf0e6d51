#include "collector/ptrace/guardian/affinity.h"

#include <stdbool.h>

#define STEPS_BEFORE 32   // code that makes system calls all the time would gain nothing
#define STEPS_PINNED 8192 // then the scheduler may find a better CPU

static bool pin_both(struct tw_affinity *affinity, pid_t tid)
{
	int cpu = sched_getcpu();
	if (cpu < 0 || sched_getaffinity(0, sizeof(cpu_set_t), &affinity->own_cpus) != 0 ||
	    sched_getaffinity(tid, sizeof(cpu_set_t), &affinity->pinned_cpus) != 0 ||
	    !CPU_ISSET(cpu, &affinity->pinned_cpus))
		return false;
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
	sched_setaffinity(tid, sizeof(one), &one);
	return true;
}

void tw_affinity_step(struct tw_affinity *affinity, pid_t tid)
{
	if (++affinity->steps_in_a_row == STEPS_BEFORE && pin_both(affinity, tid))
		affinity->pinned = tid;
	if (affinity->steps_in_a_row == STEPS_PINNED)
		tw_affinity_restore(affinity);
}

void tw_affinity_restore(struct tw_affinity *affinity)
{
	if (affinity->pinned) {
		sched_setaffinity(affinity->pinned, sizeof(cpu_set_t), &affinity->pinned_cpus);
		sched_setaffinity(0, sizeof(cpu_set_t), &affinity->own_cpus);
	}
	affinity->pinned = 0;
	affinity->steps_in_a_row = 0;
}
