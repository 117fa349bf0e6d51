#include "collector/ptrace/guardian/sleep.h"

#include "base/vec.h"
#include "collector/ptrace/procfs.h"
#include "collector/ptrace/protocol.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define ANCHOR_WAIT_NS (50 * TW_MS)

// A CPU's task clock leaves out interrupts and steal time, so each CPU has its own. An anchor is a
// reading of it and of tw_guardian_clock, which a helper thread takes on that CPU.
struct clock_anchor {
	uint64_t task_clock, now;
	pthread_t reader;
	bool reading;
};

static const char *field_value(const char *text, const char *name)
{
	const char *line = strstr(text, name);
	const char *colon = line ? strchr(line, ':') : NULL;
	return colon ? colon + 1 : NULL;
}

// `last_ran` is 0 in a kernel without /proc/TID/sched.
static bool read_scheduler(int32_t tid, uint64_t *switches, uint64_t *last_ran)
{
	char text[4096], *fraction;
	tw_procfs_read(tid, "sched", text, sizeof(text));
	const char *start = field_value(text, "\nse.exec_start");
	const char *count = field_value(text, "\nnr_voluntary_switches");
	*last_ran = 0;
	if (!start || !count)
		return tw_procfs_status(tid, "voluntary_ctxt_switches", 10, switches);
	*last_ran = strtoull(start, &fraction, 10) * TW_MS;
	*last_ran += strtoull(fraction + 1, NULL, 10);
	*switches = strtoull(count, NULL, 10);
	return true;
}

static void *read_anchor(void *context)
{
	struct clock_anchor *anchor = context;
	uint64_t switches;
	// Asking for the CPU time makes the scheduler update ours.
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){ 0 });
	read_scheduler(gettid(), &switches, &anchor->task_clock);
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

// An anchor that is later than `task_clock`, or null. A real-time thread may never yield the CPU,
// so the reader is waited for only once.
static const struct clock_anchor *anchor_after(int cpu, uint64_t task_clock)
{
	static struct clock_anchor anchors[CPU_SETSIZE];
	if (cpu < 0 || cpu >= CPU_SETSIZE)
		return NULL;
	struct clock_anchor *anchor = &anchors[cpu];
	if (anchor->reading)
		anchor->reading = pthread_tryjoin_np(anchor->reader, NULL) != 0;
	if (!anchor->reading && anchor->task_clock < task_clock && start_reader(anchor, cpu)) {
		struct timespec limit = tw_timespec(tw_guardian_clock() + ANCHOR_WAIT_NS);
		anchor->reading =
			pthread_clockjoin_np(anchor->reader, NULL, CLOCK_MONOTONIC, &limit) != 0;
	}
	return !anchor->reading && anchor->task_clock >= task_clock ? anchor : NULL;
}

bool tw_sleep_sample(struct tw_sleep *sleep, int32_t tid)
{
	if (sleep->exact)
		return true;
	if (sleep->interrupted)
		return sleep->asleep && !sleep->woken;
	struct tw_sleep sample = { 0 };
	bool is_known = read_scheduler(tid, &sample.switches, &sample.last_ran);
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
	const struct clock_anchor *anchor =
		sleep->asleep && sleep->last_ran ? anchor_after(sleep->cpu, sleep->last_ran) : NULL;
	if (anchor) {
		uint64_t slept = anchor->task_clock - sleep->last_ran;
		slept -= slept / 2000; // NTP slews only one of the clocks, by up to 500 ppm
		sleep->since = TW_MIN(sleep->since, anchor->now - TW_MIN(slept, anchor->now));
		sleep->last_ran = 0;
	}
}

struct tw_sleep tw_sleep_ended(struct tw_sleep *sleep, int32_t tid)
{
	if (sleep->exact)
		return *sleep;
	uint64_t switches, last_ran;
	// The stop is one switch. Any more, and the sample is of an earlier sleep.
	if (!sleep->asleep || !read_scheduler(tid, &switches, &last_ran) ||
	    switches != sleep->switches + 1)
		return (struct tw_sleep){ .since = tw_guardian_clock() };
	tw_sleep_convert(sleep);
	return *sleep;
}
