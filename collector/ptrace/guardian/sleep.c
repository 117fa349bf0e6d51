#include "collector/ptrace/guardian/sleep.h"

#include "base/vec.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/protocol.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define ANCHOR_WAIT_NS (50 * TW_MS)
// The PELT clock falls behind while a CPU runs slowly, and catches up when it is next idle.
#define PELT_LAG_NS (100 * TW_MS)

// When a thread last ran, by two of its CPU's clocks. The task clock leaves out interrupts and
// steal time. That of per-entity load tracking (PELT) also stands still while a cgroup is
// throttled.
struct cpu_clocks {
	uint64_t task, pelt;
};

// A reading of a CPU's clocks and of tw_guardian_clock, which a helper thread takes on that CPU.
struct clock_anchor {
	struct cpu_clocks clocks;
	uint64_t now;
	pthread_t reader;
	bool reading;
};

static const char *field_value(const char *text, const char *name)
{
	const char *line = strstr(text, name);
	const char *colon = line ? strchr(line, ':') : NULL;
	return colon ? colon + 1 : NULL;
}

// The clocks are 0 in a kernel without /proc/TID/sched.
static bool read_scheduler(int32_t tid, uint64_t *switches, struct cpu_clocks *clocks)
{
	char text[4096], *fraction;
	tw_procfs_read(tid, "sched", text, sizeof(text));
	const char *start = field_value(text, "\nse.exec_start");
	const char *pelt = field_value(text, "\nse.avg.last_update_time");
	const char *count = field_value(text, "\nnr_voluntary_switches");
	*clocks = (struct cpu_clocks){ 0 };
	if (!start || !count)
		return tw_procfs_status(tid, "voluntary_ctxt_switches", 10, switches);
	clocks->task = strtoull(start, &fraction, 10) * TW_MS;
	clocks->task += strtoull(fraction + 1, NULL, 10);
	clocks->pelt = pelt ? strtoull(pelt, NULL, 10) : 0;
	*switches = strtoull(count, NULL, 10);
	return true;
}

static void *read_anchor(void *context)
{
	struct clock_anchor *anchor = context;
	uint64_t switches;
	// Asking for the CPU time makes the scheduler update ours.
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){ 0 });
	read_scheduler(gettid(), &switches, &anchor->clocks);
	anchor->now = tw_guardian_clock();
	return NULL;
}

static bool start_reader(struct clock_anchor *anchor, int cpu)
{
	cpu_set_t only;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	pthread_attr_t attributes;
	if (pthread_attr_init(&attributes) != 0)
		return false;
	anchor->reading = !pthread_attr_setaffinity_np(&attributes, sizeof(only), &only) &&
			  !pthread_create(&anchor->reader, &attributes, read_anchor, anchor);
	pthread_attr_destroy(&attributes);
	return anchor->reading;
}

static bool is_after(const struct clock_anchor *anchor, struct cpu_clocks time)
{
	return anchor->clocks.task >= time.task && anchor->clocks.pelt >= time.pelt;
}

// An anchor that is later than `time`, or null. A real-time thread may never yield the CPU, so the
// reader is waited for only once.
static const struct clock_anchor *anchor_after(int cpu, struct cpu_clocks time)
{
	static struct clock_anchor anchors[CPU_SETSIZE];
	if (cpu < 0 || cpu >= CPU_SETSIZE)
		return NULL;
	struct clock_anchor *anchor = &anchors[cpu];
	if (anchor->reading)
		anchor->reading = pthread_tryjoin_np(anchor->reader, NULL) != 0;
	if (!anchor->reading && !is_after(anchor, time) && start_reader(anchor, cpu)) {
		struct timespec limit = tw_timespec(tw_guardian_clock() + ANCHOR_WAIT_NS);
		anchor->reading =
			pthread_clockjoin_np(anchor->reader, NULL, CLOCK_MONOTONIC, &limit) != 0;
	}
	return !anchor->reading && is_after(anchor, time) ? anchor : NULL;
}

bool tw_sleep_sample(struct tw_sleep *sleep, int32_t tid)
{
	if (sleep->exact)
		return true;
	if (sleep->interrupted)
		return sleep->asleep && !sleep->woken;
	struct tw_sleep sample = { 0 };
	struct cpu_clocks clocks;
	bool is_known = read_scheduler(tid, &sample.switches, &clocks);
	sample.last_ran = clocks.task;
	sample.pelt = clocks.task ? 0 : clocks.pelt;
	char state = tw_procfs_state(tid, &sample.cpu);
	// A signal has stopped it, and that stop will need the sample from before.
	if (state == 't')
		return false;
	sample.asleep = is_known && state == 'S';
	sample.since = tw_guardian_clock();
	if (!sample.asleep || !sleep->asleep || sample.switches != sleep->switches)
		*sleep = sample;
	return sample.asleep;
}

void tw_sleep_refresh(struct tw_sleep *sleep, int32_t tid)
{
	struct tw_sleep before = *sleep;
	tw_sleep_sample(sleep, tid);
	if (before.asleep && !before.woken && !sleep->asleep &&
	    sleep->switches == before.switches) {
		*sleep = before;
		sleep->woken = true;
	}
}

void tw_sleep_convert(struct tw_sleep *sleep)
{
	if (!sleep->asleep || !sleep->last_ran)
		return;
	const struct clock_anchor *anchor =
		anchor_after(sleep->cpu, (struct cpu_clocks){ .task = sleep->last_ran });
	if (anchor) {
		uint64_t slept = anchor->clocks.task - sleep->last_ran;
		slept -= slept / 2000; // NTP slews only one of the clocks, by up to 500 ppm
		sleep->since = TW_MIN(sleep->since, anchor->now - TW_MIN(slept, anchor->now));
		sleep->last_ran = 0;
	}
}

static int64_t pelt_offset(struct cpu_clocks clocks)
{
	return (int64_t)(clocks.task - clocks.pelt);
}

// Since Linux 6.12 a thread can stay on a run queue as it falls asleep. If it is migrated then, its
// task clock is cleared. Its PELT clock will do instead, if that agrees with ours now that it has
// run.
static void recover_last_ran(struct tw_sleep *sleep, int32_t tid, struct cpu_clocks stopped)
{
	int cpu = -1;
	tw_procfs_state(tid, &cpu);
	const struct clock_anchor *anchor =
		anchor_after(cpu, (struct cpu_clocks){ .task = stopped.task });
	if (!anchor ||
	    llabs(pelt_offset(stopped) - pelt_offset(anchor->clocks)) > (int64_t)PELT_LAG_NS / 2)
		return;
	anchor = anchor_after(sleep->cpu, (struct cpu_clocks){ .pelt = sleep->pelt });
	if (anchor)
		sleep->last_ran = sleep->pelt + pelt_offset(anchor->clocks) + PELT_LAG_NS;
}

struct tw_sleep tw_sleep_ended(struct tw_sleep *sleep, int32_t tid)
{
	if (sleep->exact)
		return *sleep;
	uint64_t switches;
	struct cpu_clocks stopped;
	// The stop is one switch. Any more, and the sample is of an earlier sleep.
	if (!sleep->asleep || !read_scheduler(tid, &switches, &stopped) ||
	    switches != sleep->switches + 1)
		return (struct tw_sleep){ .since = tw_guardian_clock() };
	if (sleep->pelt)
		recover_last_ran(sleep, tid, stopped);
	tw_sleep_convert(sleep);
	return *sleep;
}
