#include "decoder/pt/time/times.h"

bool tw_times_reset(struct tw_packet_times *times, const struct tw_scan *scan)
{
	if (!tw_vec_reserve(&times->stored, scan->packets.len) ||
	    !tw_vec_reserve(&times->runs, scan->runs.len + 1))
		return false;
	times->scan = scan;
	times->runs.items[times->runs.len = 0] = TW_LAST_RUN;
	return true;
}

void tw_times_store_all(struct tw_packet_times *times)
{
	tw_vec_each(run, &times->runs)
		for (uint32_t i = run->first + 1; i < run->last; i++)
			times->stored.items[i] =
				tw_time_on_line(&run->line, &times->scan->packets.items[i]);
	times->runs.items[times->runs.len = 0] = TW_LAST_RUN;
}

void tw_times_free(struct tw_packet_times *times)
{
	tw_vec_free(&times->stored);
	tw_vec_free(&times->runs);
}

void tw_keep_times_in_order(struct tw_packet_times *times, size_t first, size_t end, size_t count)
{
	struct tw_packet_time *stored = times->stored.items;
	for (size_t i = TW_MAX(first, 1);
	     i < count && (i < end || stored[i].time < stored[i - 1].time); i++) {
		if (stored[i].time == TW_NOT_STORED)
			tw_times_store_all(times);
		stored[i].time = TW_MAX(stored[i].time, stored[i - 1].time);
		stored[i].max = TW_MAX(stored[i].max, stored[i].time);
	}
}
