/* log_times.h: turns the times in a jitdump file into perf times. A zeroed one is empty. */
#pragma once

#include "collector/session/session.h"

struct tw_clock_reading {
	uint64_t from, to; // one moment on two clocks
};

typedef TW_VEC(struct tw_clock_reading) tw_clock_readings;

struct tw_log_times {
	tw_clock_readings tsc_of_ns, ns_of_tsc; // with CLOCK_MONOTONIC
	tw_clock_readings steps_of_ns;          // for a source without time
};

// Reads the clocks. Call it when recording begins, and before times are converted.
bool tw_log_times_update(struct tw_log_times *times);
// At `ns` of CLOCK_MONOTONIC, a stepped thread was about to run code that it had not run before.
bool tw_log_times_mark(struct tw_log_times *times, const struct tw_session *session, uint64_t ns);
// Where instructions are the clock, gives the first mark after that time, or else the present. So
// the result lies between the last run of the old code at an address and the first of the new.
uint64_t tw_log_times_convert(const struct tw_log_times *times, const struct tw_session *session,
			      uint64_t time, bool is_tsc);
void tw_log_times_free(struct tw_log_times *times);
