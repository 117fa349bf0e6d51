/* clock.c: bounds each packet's time from the time anchors and the cycle counts.
 *
 * Anchors give the TSC, and CYCs count core cycles. Between two anchors with known cycle counts,
 * time is linear in cycles, and the bounds widen by as much as the count disagrees with the
 * frequency that CBR states. Next to a break (an OVF or a CBR change), time is extrapolated from
 * the one usable anchor at that frequency. */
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

// Time as a linear function of the cycle count.
struct cycle_line {
	bool known;
	tw_time time;
	uint64_t cycles;
	double cycle; // the slope: the length of a cycle
	double error; // at `cycles`
	double drift; // further error for each unit of time away from `cycles`
};

// The packets between two neighbouring anchors.
struct anchor_interval {
	uint32_t first, end;
	tw_time earliest, latest;  // the times of the two anchors
	tw_time min, max;          // the same, widened by their rounding
	tw_time floor;             // no bound is lower
	size_t first_run, end_run; // of the scan's runs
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

// The TSC and the core clock are not in phase, so an anchor matches a cycle only to within the
// longer of their periods.
static double anchor_error(const struct tw_clock *clock, const struct tw_anchor *anchor,
			   double cycle)
{
	double unsure_cycles = anchor->precision == TW_CYC_EXACT ? 0 : (double)clock->threshold;
	cycle *= 1 + DRIFT;
	return at_least(cycle, clock->tick) + unsure_cycles * cycle + clock->rounding;
}

static inline struct cycle_line line_from(const struct tw_clock *clock,
					  const struct tw_anchor *anchor, uint8_t cbr)
{
	double cycle = cycle_at(clock, cbr);
	return (struct cycle_line){ .known = true,
				    .time = anchor->time,
				    .cycles = anchor->cycles,
				    .cycle = cycle,
				    .error = anchor_error(clock, anchor, cycle),
				    .drift = cbr ? clock->drift : 4 };
}

static struct cycle_line line_between(const struct tw_clock *clock, const struct tw_anchor *from,
				      const struct tw_anchor *to)
{
	struct cycle_line line = line_from(clock, from, from->cbr);
	double cycles = (double)(to->cycles - from->cycles),
	       elapsed = (double)(to->time - from->time);
	double far_error = anchor_error(clock, to, line.cycle);
	double mismatch = fabs(elapsed - cycles * line.cycle);
	bool agree = mismatch <= line.error + far_error;
	// The excess is time for which the core was stopped.
	if (!agree && to->kind == TW_ANCHOR_WAKE && elapsed > cycles * line.cycle)
		return line;
	line.error = at_least(line.error, far_error) + (agree ? 0 : at_most(mismatch, elapsed));
	line.cycle = cycles ? elapsed / cycles : line.cycle;
	line.drift = 0;
	return line;
}

static struct tw_packet_time on_line(const struct tw_clock *clock, const struct tw_packet *packet,
				     const struct anchor_interval *interval,
				     const struct cycle_line *line)
{
	double offset = (double)(int64_t)(packet->cycles - line->cycles) * line->cycle;
	offset = at_least(offset, (double)(interval->earliest - line->time));
	offset = at_most(offset, (double)(interval->latest - line->time));
	tw_time time = line->time + (tw_time)offset;
	tw_time error = (tw_time)at_most(line->error + fabs(offset) * line->drift, WIDEST);
	struct tw_packet_time out = {
		.time = time,
		.min = TW_MAX(time - error, interval->floor),
		.max = time + error,
		.exact = packet->precision <= (clock->threshold ? TW_CYC_EXACT : TW_CYC_THRESHOLD)
	};
	if (!out.exact) {
		tw_time slack = (tw_time)at_most((double)clock->threshold * line->cycle, WIDEST);
		out.min = TW_MAX(out.min, interval->min);
		out.max = packet->precision == TW_CYC_LOWER_BOUND
				  ? interval->max
				  : TW_MIN(out.max + slack, interval->max);
	}
	return out;
}

// Returns the first packet that it left out.
static inline uint32_t store_exact(const struct tw_exact_line *line, uint32_t first, uint32_t end,
				   struct tw_packet_times *times)
{
	const struct tw_packet *packets = times->scan->packets.items;
	uint32_t i = first;
	for (; i < end && packets[i].precision != TW_CYC_LOWER_BOUND; i++)
		times->stored.items[i] = tw_time_on_line(line, &packets[i]);
	return i;
}

// The fast path of on_line, for a line between two anchors and no CYC threshold. Returns the first
// packet that it left out.
static uint32_t bound_exact(const struct anchor_interval *interval, const struct cycle_line *line,
			    struct tw_packet_times *times)
{
	const struct tw_exact_line exact = { line->cycles, line->time,
					     (tw_time)at_most(line->error, WIDEST), line->cycle };
	uint32_t i = interval->first;
	if (exact.time - exact.error < interval->floor)
		return i;
	// In a linear run, different cycle counts must give different times.
	bool resolves_cycles = exact.cycle >= 2 && interval->latest - exact.time < INT64_C(1) << 50;
	for (size_t index = interval->first_run; index < interval->end_run && resolves_cycles;
	     index++) {
		struct tw_packet_run run = times->scan->runs.items[index];
		if ((i = store_exact(&exact, i, run.first + 1, times)) <= run.first)
			return i;
		i = run.end - 1;
		tw_times_add_run(times, &run, &exact);
	}
	return store_exact(&exact, i, interval->end, times);
}

static void bound_interval(const struct tw_clock *clock, const struct anchor_interval *interval,
			   const struct cycle_line *line, struct tw_packet_times *times)
{
	const struct tw_packet *packets = times->scan->packets.items;
	struct tw_packet_time *stored = times->stored.items;
	uint32_t i = interval->first;
	if (line->known && !line->drift && !clock->threshold)
		i = bound_exact(interval, line, times);
	for (; line->known && i < interval->end; i++)
		stored[i] = on_line(clock, &packets[i], interval, line);
	// Without cycle counts, only the anchors bound a packet.
	for (; i < interval->end; i++)
		stored[i] = (struct tw_packet_time){ .time = interval->earliest,
						     .min = interval->min,
						     .max = interval->max };
	// The lines on either side of a break need not meet, so time could run backwards.
	tw_keep_times_in_order(times, interval->first, interval->first, interval->end);
}

// Whether the anchor's exact cycle count is known.
static bool has_cycle_count(const struct tw_clock *clock, const struct tw_anchor *anchor)
{
	if (anchor->kind == TW_ANCHOR_MTC)
		return anchor->precision == TW_CYC_EXACT || !clock->threshold;
	return anchor->kind != TW_ANCHOR_BREAK;
}

// The line for the packets from `from`, a break or an anchor with a cycle count, to the next such.
static struct cycle_line line_after(const struct tw_clock *clock, const struct tw_anchor *from,
				    const struct tw_anchor *end)
{
	const struct tw_anchor *next = from + 1;
	while (next < end && next->kind != TW_ANCHOR_BREAK && !has_cycle_count(clock, next))
		next++;
	bool from_counted = from->kind != TW_ANCHOR_BREAK;
	bool to_counted = next < end && next->kind != TW_ANCHOR_BREAK;
	if (from_counted)
		return to_counted ? line_between(clock, from, next)
				  : line_from(clock, from, from->cbr);
	// Extrapolating back from a wake would ignore the time for which the core was stopped.
	if (to_counted && next->kind != TW_ANCHOR_WAKE)
		return line_from(clock, next, from->cbr);
	return (struct cycle_line){ .known = false };
}

// Converts each anchor's TSC to a time. Only in damaged trace does TW_MAX change one.
static void time_anchors(const struct tw_clock *clock, struct tw_scan *scan, tw_time time)
{
	tw_vec_each(anchor, &scan->anchors) {
		if (anchor->kind != TW_ANCHOR_BREAK)
			time = TW_MAX(time, tw_clock_time(clock, anchor->tsc));
		anchor->time = time;
	}
}

// The upper bound of the packets after the last anchor.
static tw_time end_of_scan(const struct tw_clock *clock, const struct tw_scan *scan,
			   uint64_t reference)
{
	const struct tw_anchor *last = scan->anchors.len ? tw_vec_last(&scan->anchors) : NULL;
	tw_time time = last ? last->time : 0;
	double rest;
	if (last && scan->cycles && last->kind != TW_ANCHOR_BREAK) {
		struct cycle_line line = line_from(clock, last, last->cbr);
		double cycles = (double)(scan->cycles - last->cycles + clock->threshold);
		rest = cycles * line.cycle * (1 + line.drift) + line.error;
	} else if (scan->has_mtc) {
		rest = clock->mtc_period;
	} else {
		return TW_MAX(time, tw_clock_time(clock, reference));
	}
	return TW_MIN(time + (tw_time)at_most(rest, WIDEST), LATEST);
}

static void add_uncertainties(const struct tw_clock *clock, const struct tw_scan *scan,
			      struct tw_packet_times *times)
{
	tw_vec_each(uncertainty, &scan->uncertainties) {
		tw_times_store_all(times);
		tw_time late =
			(tw_time)at_most((double)uncertainty->ticks * clock->tick, WIDEST / 2);
		for (size_t i = uncertainty->first; i < TW_MIN(uncertainty->end, scan->packets.len);
		     i++)
			times->stored.items[i].max += late;
	}
}

bool tw_clock_bound(const struct tw_clock *clock, struct tw_scan *scan, tw_time earliest,
		    uint64_t reference, struct tw_packet_times *times)
{
	if (!tw_times_reset(times, scan))
		return false;
	time_anchors(clock, scan, earliest);
	const struct tw_anchor *anchors = scan->anchors.items, *end = anchors + scan->anchors.len;
	const struct tw_anchor *next_time = anchors;
	tw_time last = TW_MAX(end_of_scan(clock, scan, reference), earliest);
	tw_time rounding = (tw_time)at_most(clock->rounding, WIDEST / 4);
	tw_time tick = (tw_time)at_most(clock->tick, WIDEST / 4);
	struct cycle_line line = { .known = false };
	struct anchor_interval interval = { .earliest = earliest, .floor = earliest };

	for (const struct tw_anchor *next = anchors;; next++) {
		while (next_time < end && (next_time < next || next_time->kind == TW_ANCHOR_BREAK))
			next_time++;
		interval.end =
			next < end ? TW_MIN(next->packet, scan->packets.len) : scan->packets.len;
		interval.latest = next_time < end ? next_time->time : last;
		interval.min = TW_MAX(interval.earliest - rounding, earliest);
		interval.max = interval.latest + tick + rounding;
		interval.first_run = interval.end_run;
		while (interval.end_run < scan->runs.len &&
		       scan->runs.items[interval.end_run].end <= interval.end)
			interval.end_run++;
		bound_interval(clock, &interval, &line, times);
		if (next == end)
			break;
		interval.first = TW_MAX(interval.first, interval.end);
		interval.earliest = next->time;
		if (scan->cycles && (next->kind == TW_ANCHOR_BREAK || has_cycle_count(clock, next)))
			line = line_after(clock, next, end);
	}
	add_uncertainties(clock, scan, times);
	return true;
}

double tw_clock_cycles_per_ns(const struct tw_clock *clock, const struct tw_scan *scan)
{
	uint8_t cbr = scan->anchors.len ? tw_vec_last(&scan->anchors)->cbr : 0;
	return cbr && clock->conv.mult ? TW_TIME_SCALE / cycle_at(clock, cbr) : 0;
}
