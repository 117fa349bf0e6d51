/* session.c: the session's clocks, and its record of when it kept threads waiting. */
#include "collector/session/run.h"

#include <string.h>
#include <time.h>
#include <x86intrin.h>

// Per thread, between two snapshots. Each is a stop of microseconds, so no ring reaches further.
#define MAX_HOLDS (1u << 18)

uint64_t tw_run_time(const struct tw_run *run, uint64_t tsc)
{
	return run->recording ? run->session.source->ops->time(run->session.source, tsc) : 0;
}

uint64_t tw_run_now(const struct tw_run *run)
{
	return tw_run_time(run, __rdtsc());
}

uint64_t tw_wall_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void tw_run_end(struct tw_run *run, enum tw_reason reason, int32_t pid, int32_t tid)
{
	if (!run->ending)
		run->end = (struct tw_snapshot){ .reason = reason, .pid = pid, .tid = tid };
	run->ending = true;
}

struct tw_task *tw_session_task(const struct tw_session *session, int32_t tid)
{
	const uint64_t *found = tw_map_find(&((const struct tw_run *)session)->task_by_tid, tid);
	return found ? (struct tw_task *)(uintptr_t)*found : NULL;
}

struct tw_stamp tw_session_stamp(const struct tw_session *session, const struct tw_task *task)
{
	return (struct tw_stamp){ task->process->pid, task->tid,
				  tw_run_now((const struct tw_run *)session) };
}

void tw_session_held(struct tw_session *session, struct tw_task *task, uint64_t from_tsc,
		     uint64_t until_tsc)
{
	const struct tw_run *run = tw_run_of(session);
	if (!task->begun || tw_run_unit(run) != TW_UNIT_NS)
		return;
	struct tw_hold hold = { task->tid, tw_run_time(run, from_tsc),
				tw_run_time(run, until_tsc) };
	while (task->holds.len && tw_vec_last(&task->holds)->end >= hold.start) {
		struct tw_hold overlapped = task->holds.items[--task->holds.len];
		task->held -= overlapped.end - overlapped.start;
		hold.start = TW_MIN(hold.start, overlapped.start);
		hold.end = TW_MAX(hold.end, overlapped.end);
	}
	task->held += hold.end - hold.start;
	if (task->holds.len == MAX_HOLDS) {
		task->holds.len = MAX_HOLDS / 2;
		memcpy(task->holds.items, task->holds.items + MAX_HOLDS / 2,
		       MAX_HOLDS / 2 * sizeof(hold));
	}
	// Without memory for it, the hold only shows as time in the kernel.
	if (!task->paused)
		(void)tw_vec_push(&task->holds, hold);
}
