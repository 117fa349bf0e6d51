/* times.h: the times of a segment's packets.
 *
 * Most packets lie in long runs in which time is exact, and linear in the cycle count. Few of those
 * times are ever wanted, so the inside of such a run is not stored, but worked out on demand. */
#pragma once

#include "base/units.h"
#include "decoder/pt/packets/scan.h"

// When a packet's first item happened.
struct tw_packet_time {
	tw_time time, min, max;
	bool exact; // `time` is measured, not interpolated
};

// Exact times, as a function of the cycle count.
struct tw_exact_line {
	uint64_t cycles;
	tw_time time, error; // at `cycles`
	double cycle;
};

// The packets from `first` to `last` are on a line. Only those two have their times stored.
struct tw_linear_run {
	uint32_t first, last;
	uint32_t changes; // of the time, from one packet to the next
	struct tw_exact_line line;
};

struct tw_packet_times {
	const struct tw_scan *scan;
	TW_VEC(struct tw_packet_time) stored; // by packet
	TW_VEC(struct tw_linear_run) runs;    // in order, and followed by TW_LAST_RUN
};

#define TW_LAST_RUN ((struct tw_linear_run){ .first = UINT32_MAX, .last = UINT32_MAX })

static inline struct tw_packet_time tw_time_on_line(const struct tw_exact_line *line,
						    const struct tw_packet *packet)
{
	tw_time time = line->time +
		       (tw_time)((double)(int64_t)(packet->cycles - line->cycles) * line->cycle);
	return (struct tw_packet_time){ time, time - line->error, time + line->error, true };
}

// In place of the time of a run's second packet. No real time is negative.
enum { TW_NOT_STORED = -1 };

static inline void tw_times_add_run(struct tw_packet_times *times, const struct tw_packet_run *run,
				    const struct tw_exact_line *line)
{
	times->stored.items[run->first + 1].time = TW_NOT_STORED;
	times->runs.items[times->runs.len++] =
		(struct tw_linear_run){ run->first, run->end - 1, run->changes, *line };
	times->runs.items[times->runs.len] = TW_LAST_RUN;
}

// Makes room for the times of a scan, with no runs yet. False when memory runs out.
bool tw_times_reset(struct tw_packet_times *times, const struct tw_scan *scan);
// Stores the times of all packets, which leaves no runs.
void tw_times_store_all(struct tw_packet_times *times);
void tw_times_free(struct tw_packet_times *times);

// Raises each time in [first, end) to at least the one before it. Continues up to `count` for as
// long as that changes anything; the times past `end` must already be sorted.
void tw_keep_times_in_order(struct tw_packet_times *times, size_t first, size_t end, size_t count);
