/* affinity.h: pins the guardian and a lone stepped thread to one CPU, which halves a step's cost.
 *
 * Invariant: the thread has its own affinity during every system call, so it cannot notice. Never
 * pin one of several threads: another could read or set its affinity. */
#pragma once

#include <sched.h>

struct tw_affinity {
	unsigned steps_in_a_row;
	pid_t pinned;                    // the thread, or 0
	cpu_set_t pinned_cpus, own_cpus; // the masks to restore
};

// Counts a single step of the thread, and pins or unpins when that is due.
void tw_affinity_step(struct tw_affinity *affinity, pid_t tid);
void tw_affinity_restore(struct tw_affinity *affinity);
