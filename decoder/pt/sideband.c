#include "decoder/pt/sideband.h"

// For trace without a clock. It is late, so that it selects the last mappings.
#define UNKNOWN_PERF_TIME (UINT64_MAX - 1)

uint64_t tw_sideband_time(const struct tw_recording *recording, const struct tw_clock *clock,
			  const struct tw_packet_time *time)
{
	// The kernel writes sideband records on its way back to user code, possibly after the last
	// anchor. So an inexact resume is looked up a little after its lower bound.
	const tw_time kernel_exit = 2000 * TW_TIME_SCALE;
	if (!clock->conv.mult || !recording->setup.pt.tsc)
		return UNKNOWN_PERF_TIME;
	tw_time at = time->time;
	if (!time->exact && recording->unit == TW_UNIT_NS)
		at += TW_MIN((time->max - at) / 2, kernel_exit);
	return clock->origin + at / TW_TIME_SCALE;
}

size_t tw_switches_until(const struct tw_switch *switches, size_t count, uint64_t time)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (switches[middle].time <= time)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

const struct tw_thread *tw_thread_on_cpu(const struct tw_recording *recording, int32_t cpu,
					 uint64_t time)
{
	if (cpu < 0 || (size_t)cpu >= recording->cpus.len ||
	    !recording->cpus.items[cpu].switches.len)
		return recording->threads.len == 1 ? recording->threads.items : NULL;
	const struct tw_cpu *log = &recording->cpus.items[cpu];
	// Without a clock, the thread is known only if the CPU ran just one.
	if (time == UNKNOWN_PERF_TIME &&
	    log->switches.items[0].tid != tw_vec_last(&log->switches)->tid)
		return NULL;
	size_t before = tw_switches_until(log->switches.items, log->switches.len, time);
	// Between a switch-out and a switch-in, take the thread that comes next.
	bool vacant = !before || log->switches.items[before - 1].out;
	size_t index = vacant && before < log->switches.len ? before : before - 1;
	return tw_recording_thread(recording, log->switches.items[index].tid);
}
