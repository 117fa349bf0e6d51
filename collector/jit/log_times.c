#include "collector/jit/log_times.h"

#include "base/sort.h"
#include "base/tsc.h"
#include "collector/host/clock.h"

// NTP steers CLOCK_MONOTONIC, so its rate against the TSC holds only for a while.
#define READING_PERIOD_NS 4000000000ull

bool tw_log_times_update(struct tw_log_times *times)
{
	struct tw_tsc_sample now = tw_tsc_sample_with(CLOCK_MONOTONIC);
	size_t len = times->tsc_of_ns.len;
	if (len > 1 && now.ns - times->tsc_of_ns.items[len - 2].from < READING_PERIOD_NS)
		times->tsc_of_ns.len = times->ns_of_tsc.len = len - 1;
	return tw_vec_push(&times->ns_of_tsc, (struct tw_clock_reading){ now.tsc, now.ns }) &&
	       tw_vec_push(&times->tsc_of_ns, (struct tw_clock_reading){ now.ns, now.tsc });
}

bool tw_log_times_mark(struct tw_log_times *times, const struct tw_session *session, uint64_t ns)
{
	tw_clock_readings *marks = &times->steps_of_ns;
	struct tw_clock_reading mark = { TW_MAX(ns, marks->len ? tw_vec_last(marks)->from : 0),
					 session->instructions };
	marks->len -= marks->len && tw_vec_last(marks)->to == mark.to;
	return tw_vec_push(marks, mark);
}

// A time outside the readings gets the nearest one.
static uint64_t interpolate(const tw_clock_readings *readings, uint64_t from)
{
	size_t count = tw_vec_count_up_to(readings, from);
	if (!count || count == readings->len)
		return readings->items[count - !!count].to;
	const struct tw_clock_reading *a = &readings->items[count - 1], *b = a + 1;
	return a->to + (uint64_t)((unsigned __int128)(from - a->from) * (b->to - a->to) /
				  (b->from - a->from));
}

uint64_t tw_log_times_convert(const struct tw_log_times *times, const struct tw_session *session,
			      uint64_t time, bool is_tsc)
{
	if (session->caps->has_time) {
		uint64_t tsc = is_tsc ? time : interpolate(&times->tsc_of_ns, time);
		return tw_session_time(session, TW_MIN(tsc, tw_vec_last(&times->tsc_of_ns)->to));
	}
	const tw_clock_readings *marks = &times->steps_of_ns;
	size_t count =
		tw_vec_count_up_to(marks, is_tsc ? interpolate(&times->ns_of_tsc, time) : time);
	return count < marks->len ? marks->items[count].to : session->instructions;
}

void tw_log_times_free(struct tw_log_times *times)
{
	tw_vec_free(&times->tsc_of_ns);
	tw_vec_free(&times->ns_of_tsc);
	tw_vec_free(&times->steps_of_ns);
}
