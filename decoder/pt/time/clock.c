/* clock.c: bounds the time of each packet, from marks and cycle counts.
 *
 * Marks tell the TSC and CYCs count core cycles. Between two marks whose cycle counts are known,
 * cycles are spread evenly, and the bounds widen by as much as their number disagrees with the
 * core's stated frequency. Past a break, they count on from the nearer mark at that frequency. */
#include "decoder/pt/time/clock.h"

#include "base/limits.h"

#include <math.h>

#define LATEST ((tw_time)TW_MAX_DAYS * 86400 * 1000000000 * TW_TIME_SCALE)
#define WIDEST 0x1p57 // keeps LATEST plus the widest bounds inside a tw_time

// Spread-spectrum clocking slows a core by up to 0.5%.
#define DRIFT (1.0 / 128)
// Where the bus clock is not recorded we take the usual 100 MHz, which some Atoms miss by a fifth.
#define USUAL_BUS_CYCLE 10000.0
#define GUESSED_DRIFT 0.25
#define ROUNDING 2

struct tw_clock tw_clock_for(const struct tw_setup *setup, uint64_t origin)
{
	const struct tw_pt_setup *pt = &setup->pt;
	struct tw_clock clock = { .conv = setup->conv, .origin = origin };
	clock.conv.shift &= 63;
	clock.tick = ldexp((double)clock.conv.mult * TW_TIME_SCALE, -clock.conv.shift);
	clock.bus_cycle = pt->nonturbo_ratio ? clock.tick * pt->nonturbo_ratio : USUAL_BUS_CYCLE;
	clock.drift = pt->nonturbo_ratio ? DRIFT : GUESSED_DRIFT;
	clock.rounding = ROUNDING;
	if (pt->tsc_ratio_d && pt->tsc_ratio_n % pt->tsc_ratio_d)
		clock.rounding += clock.tick; // the crystal ticks between two ticks of the TSC
	if (pt->tsc_ratio_d)
		clock.mtc_period =
			ldexp(clock.tick * pt->tsc_ratio_n / pt->tsc_ratio_d, pt->mtc_period & 15);
	if (pt->cyc_threshold & 15)
		clock.threshold = (1u << ((pt->cyc_threshold & 15) - 1)) - 1;
	return clock;
}

tw_time tw_clock_time(const struct tw_clock *clock, uint64_t tsc)
{
	int64_t ns = (int64_t)(tw_perf_time(&clock->conv, tsc) - clock->origin);
	if (ns < 0 || ns >= LATEST / TW_TIME_SCALE)
		return ns < 0 ? 0 : LATEST;
	uint64_t fraction = tsc * clock->conv.mult & ((UINT64_C(1) << clock->conv.shift) - 1);
	return ns * TW_TIME_SCALE +
	       (tw_time)((unsigned __int128)fraction * TW_TIME_SCALE >> clock->conv.shift);
}

// Time as a function of the cycle count.
struct line {
	bool known;
	tw_time time;
	uint64_t cycles;
	double cycle; // its length
	double error; // at `cycles`
	double drift; // more error for each unit of time from there
};

// The packets between two neighbouring marks.
struct stretch {
	uint32_t first, end;
	tw_time earliest, latest; // the marks
	tw_time min, max;         // the same, with their rounding
	tw_time floor;            // no bound is lower
};

static inline double at_most(double value, double limit)
{
	return value < limit ? value : limit;
}

static inline double at_least(double value, double limit)
{
	return value > limit ? value : limit;
}

static double cycle_at(const struct tw_clock *clock, uint8_t cbr)
{
	return cbr ? clock->bus_cycle / cbr : clock->tick;
}

// The two clocks tick apart, so a mark is tied to a cycle no better than to the longer tick.
static double mark_error(const struct tw_clock *clock, const struct tw_mark *mark, double cycle)
{
	double unsure_cycles = mark->grade == TW_GRADE_OWN ? 0 : (double)clock->threshold;
	cycle *= 1 + DRIFT;
	return at_least(cycle, clock->tick) + unsure_cycles * cycle + clock->rounding;
}

static struct line line_from(const struct tw_clock *clock, const struct tw_mark *mark, uint8_t cbr)
{
	double cycle = cycle_at(clock, cbr);
	return (struct line){ .known = true,
			      .time = mark->time,
			      .cycles = mark->cycles,
			      .cycle = cycle,
			      .error = mark_error(clock, mark, cycle),
			      .drift = cbr ? clock->drift : 4 };
}

static struct line line_between(const struct tw_clock *clock, const struct tw_mark *from,
				const struct tw_mark *to)
{
	struct line line = line_from(clock, from, from->cbr);
	double cycles = (double)(to->cycles - from->cycles),
	       elapsed = (double)(to->time - from->time);
	double far_error = mark_error(clock, to, line.cycle);
	double mismatch = fabs(elapsed - cycles * line.cycle);
	bool agree = mismatch <= line.error + far_error;
	if (!agree && to->kind == TW_MARK_WAKE && elapsed > cycles * line.cycle)
		return line;
	line.error = at_least(line.error, far_error) + (agree ? 0 : at_most(mismatch, elapsed));
	line.cycle = cycles ? elapsed / cycles : line.cycle;
	line.drift = 0;
	return line;
}

static struct tw_packet_time between_marks(const struct stretch *stretch)
{
	return (struct tw_packet_time){ .time = stretch->earliest,
					.min = stretch->min,
					.max = stretch->max };
}

static struct tw_packet_time on_line(const struct tw_clock *clock, const struct tw_packet *packet,
				     const struct stretch *stretch, const struct line *line)
{
	double offset = (double)(int64_t)(packet->cycles - line->cycles) * line->cycle;
	offset = at_least(offset, (double)(stretch->earliest - line->time));
	offset = at_most(offset, (double)(stretch->latest - line->time));
	tw_time time = line->time + (tw_time)offset;
	tw_time error = (tw_time)at_most(line->error + fabs(offset) * line->drift, WIDEST);
	struct tw_packet_time out = {
		.time = time,
		.min = TW_MAX(time - error, stretch->floor),
		.max = time + error,
		.exact = packet->grade <= (clock->threshold ? TW_GRADE_OWN : TW_GRADE_SHARED)
	};
	if (!out.exact) {
		tw_time slack = (tw_time)at_most((double)clock->threshold * line->cycle, WIDEST);
		out.min = TW_MAX(out.min, stretch->min);
		out.max = packet->grade == TW_GRADE_AFTER ? stretch->max
							  : TW_MIN(out.max + slack, stretch->max);
	}
	return out;
}

// The usual case of on_line: every cycle is counted, and the line runs from mark to mark.
static uint32_t bound_steadily(const struct tw_packet *packets, const struct stretch *stretch,
			       const struct line *line, struct tw_packet_time *times)
{
	const uint64_t cycles = line->cycles;
	const double cycle = line->cycle;
	const tw_time start = line->time, error = (tw_time)at_most(line->error, WIDEST);
	uint32_t i = stretch->first, end = start - error >= stretch->floor ? stretch->end : i;
	for (; i < end && packets[i].grade != TW_GRADE_AFTER; i++) {
		tw_time time =
			start + (tw_time)((double)(int64_t)(packets[i].cycles - cycles) * cycle);
		times[i].time = time;
		times[i].min = time - error;
		times[i].max = time + error;
		times[i].exact = true;
	}
	return i;
}

static void bound_stretch(const struct tw_clock *clock, const struct tw_packet *packets,
			  const struct stretch *stretch, const struct line *line,
			  struct tw_packet_time *times)
{
	uint32_t i = stretch->first;
	if (line->known && !line->drift && !clock->threshold)
		i = bound_steadily(packets, stretch, line, times);
	for (; i < stretch->end; i++)
		times[i] = line->known ? on_line(clock, &packets[i], stretch, line)
				       : between_marks(stretch);
	// The lines on the two sides of a break need not meet.
	tw_keep_times_in_order(times, stretch->first, stretch->first, stretch->end);
}

// Whether it is known at which cycle the mark came.
static bool is_tied(const struct tw_clock *clock, const struct tw_mark *mark)
{
	if (mark->kind == TW_MARK_MTC)
		return mark->grade == TW_GRADE_OWN || !clock->threshold;
	return mark->kind != TW_MARK_BREAK;
}

// The line for the packets from a tied mark or a break up to the next of either.
static struct line line_after(const struct tw_clock *clock, const struct tw_mark *from,
			      const struct tw_mark *end)
{
	const struct tw_mark *next = from + 1;
	while (next < end && next->kind != TW_MARK_BREAK && !is_tied(clock, next))
		next++;
	bool from_tied = from->kind != TW_MARK_BREAK;
	bool to_tied = next < end && next->kind != TW_MARK_BREAK;
	if (from_tied)
		return to_tied ? line_between(clock, from, next)
			       : line_from(clock, from, from->cbr);
	// Counting back from a wake would leave out the time for which the core stood still.
	if (to_tied && next->kind != TW_MARK_WAKE)
		return line_from(clock, next, from->cbr);
	return (struct line){ .known = false };
}

// Damage aside, marks are in order already.
static void time_marks(const struct tw_clock *clock, struct tw_scan *scan, tw_time time)
{
	tw_vec_each(mark, &scan->marks) {
		if (mark->kind != TW_MARK_BREAK)
			time = TW_MAX(time, tw_clock_time(clock, mark->tsc));
		mark->time = time;
	}
}

// What bounds the packets after the last mark.
static tw_time end_of_scan(const struct tw_clock *clock, const struct tw_scan *scan,
			   uint64_t reference)
{
	const struct tw_mark *last = scan->marks.len ? tw_vec_last(&scan->marks) : NULL;
	tw_time time = last ? last->time : 0;
	double rest;
	if (last && scan->cycles && last->kind != TW_MARK_BREAK) {
		struct line line = line_from(clock, last, last->cbr);
		double cycles = (double)(scan->cycles - last->cycles + clock->threshold);
		rest = cycles * line.cycle * (1 + line.drift) + line.error;
	} else if (scan->has_mtc) {
		rest = clock->mtc_period;
	} else {
		return TW_MAX(time, tw_clock_time(clock, reference));
	}
	return TW_MIN(time + (tw_time)at_most(rest, WIDEST), LATEST);
}

static void widen_doubted(const struct tw_clock *clock, const struct tw_scan *scan,
			  struct tw_packet_time *times)
{
	tw_vec_each(doubt, &scan->doubts) {
		tw_time late = (tw_time)at_most((double)doubt->ticks * clock->tick, WIDEST / 2);
		for (size_t i = doubt->first; i < TW_MIN(doubt->end, scan->packets.len); i++)
			times[i].max += late;
	}
}

void tw_clock_bound(const struct tw_clock *clock, struct tw_scan *scan, tw_time earliest,
		    uint64_t reference, struct tw_packet_time *times)
{
	time_marks(clock, scan, earliest);
	const struct tw_mark *marks = scan->marks.items, *end = marks + scan->marks.len;
	const struct tw_mark *next_time = marks;
	tw_time last = TW_MAX(end_of_scan(clock, scan, reference), earliest);
	tw_time rounding = (tw_time)at_most(clock->rounding, WIDEST / 4);
	tw_time tick = (tw_time)at_most(clock->tick, WIDEST / 4);
	struct line line = { .known = false };
	struct stretch stretch = { .earliest = earliest, .floor = earliest };

	for (const struct tw_mark *next = marks;; next++) {
		while (next_time < end && (next_time < next || next_time->kind == TW_MARK_BREAK))
			next_time++;
		stretch.end =
			next < end ? TW_MIN(next->packet, scan->packets.len) : scan->packets.len;
		stretch.latest = next_time < end ? next_time->time : last;
		stretch.min = TW_MAX(stretch.earliest - rounding, earliest);
		stretch.max = stretch.latest + tick + rounding;
		bound_stretch(clock, scan->packets.items, &stretch, &line, times);
		if (next == end)
			break;
		stretch.first = TW_MAX(stretch.first, stretch.end);
		stretch.earliest = next->time;
		if (scan->cycles && (next->kind == TW_MARK_BREAK || is_tied(clock, next)))
			line = line_after(clock, next, end);
	}
	widen_doubted(clock, scan, times);
}

double tw_clock_cycles_per_ns(const struct tw_clock *clock, const struct tw_scan *scan)
{
	uint8_t cbr = scan->marks.len ? tw_vec_last(&scan->marks)->cbr : 0;
	return cbr && clock->conv.mult ? TW_TIME_SCALE / cycle_at(clock, cbr) : 0;
}
