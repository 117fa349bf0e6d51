/* sleep.h: finds out since when a thread has been asleep, so that its timeout can be kept.
 *
 * ptrace does not tell how long an interrupted system call had waited. The scheduler knows when the
 * thread last ran, but forgets it on waking the thread, so that is sampled beforehand. All errors
 * lean towards a later start: a timeout may then end late, but not early. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tw_sleep {
	uint64_t switches; // the thread's voluntary context switches, when it was sampled
	bool asleep;
	bool woken;        // it has since been seen awake, perhaps on its way to a signal's stop
	bool interrupted;  // we have woken it, so until it stops a new sample would lose this one
	bool exact;        // `since` is the entry to the current system call; no sample is needed
	uint64_t since;    // by tw_guardian_clock, or later than the truth while `last_ran` is set
	uint64_t last_ran; // by the task clock of `cpu`; 0 if unknown or converted
	uint64_t pelt;     // the same by that CPU's PELT clock, if a migration has cleared it; or 0
	int cpu;
};

// Returns whether the thread is in an interruptible sleep.
bool tw_sleep_sample(struct tw_sleep *sleep, int32_t tid);
// Samples it in passing. If it has only just woken, the old sample is kept for one more turn.
void tw_sleep_refresh(struct tw_sleep *sleep, int32_t tid);
// Does the slow part of tw_sleep_ended ahead of time, or again if `last_ran` is still set.
void tw_sleep_convert(struct tw_sleep *sleep);
// For a thread at its first stop since it woke: its sleep, or one from now if it is unknown.
struct tw_sleep tw_sleep_ended(struct tw_sleep *sleep, int32_t tid);
