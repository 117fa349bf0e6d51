#include "collector/sources/probe/timing/switches.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RING_BYTES = 32 * 1024, MAX_KEPT = 1 << 16 };

// In a VM the kernel seldom publishes its TSC conversion, so ask for a clock that we can read too.
bool tw_switches_open(struct tw_switches *switches, int32_t tid)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.context_switch = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC_RAW,
	};
	int fd = tw_event_open(attr, tid);
	if (fd < 0 || !tw_event_map(fd, RING_BYTES, 0, false, &switches->event))
		return false;
	// The event needs no ioctl, so a thread need not cost a descriptor.
	close(fd);
	switches->event.fd = -1;
	return true;
}

void tw_switches_drain(struct tw_switches *switches, const struct tw_calibration *calibration)
{
	struct tw_tsc_sample now = { 0 }, began = calibration->began;
	struct tw_event_record record;
	while (switches->event.page && tw_event_next(&switches->event, &record)) {
		if (record.type != PERF_RECORD_SWITCH)
			continue;
		now = now.tsc ? now : tw_tsc_sample_now();
		if (switches->seen.len == MAX_KEPT) {
			switches->seen.len /= 2;
			memcpy(switches->seen.items, switches->seen.items + switches->seen.len,
			       switches->seen.len * sizeof(*switches->seen.items));
		}
		struct tw_probe_switch change = { tw_tsc_at(began, now, record.time), record.out,
						  record.preempted };
		if (!tw_vec_push(&switches->seen, change))
			return;
	}
}

void tw_switches_close(struct tw_switches *switches)
{
	tw_event_close(&switches->event);
	tw_vec_free(&switches->seen);
}
