#include "decoder/pt/time/estimate.h"

#define TYPICAL_INSTRUCTION_TIME (TW_TIME_SCALE / 3)

// One end of an interpolation. `position` is twice the instruction count, so that it can lie
// halfway between two packets.
struct time_point {
	uint64_t position;
	tw_time time;
};

// The instructions that had run when a packet's first item happened.
static inline uint64_t count_at(const struct tw_scan *scan, const uint32_t *counts, size_t packet)
{
	return counts[scan->packets.items[packet].item];
}

// Where a run of inexact packets begins: at the packet before, if that is their lower bound.
// Otherwise an anchor is, and it is taken to lie halfway between the two.
static struct time_point point_before(const struct tw_scan *scan, const uint32_t *counts,
				      const struct tw_packet_time *times, size_t first)
{
	size_t previous = first ? first - 1 : first;
	uint64_t count = count_at(scan, counts, previous);
	if (times[previous].exact && times[previous].max >= times[first].min)
		return (struct time_point){ 2 * count, times[previous].time };
	return (struct time_point){ count + count_at(scan, counts, first), times[first].time };
}

static struct time_point point_after(const struct tw_scan *scan, const uint32_t *counts,
				     const struct tw_packet_time *times, size_t last)
{
	size_t next = TW_MIN(last + 1, scan->packets.len - 1);
	uint64_t count = count_at(scan, counts, next);
	if (times[next].exact && times[next].min <= times[last].max)
		return (struct time_point){ 2 * count, times[next].time };
	return (struct time_point){ count_at(scan, counts, last) + count, times[last].max };
}

// Whether an unknown amount of code ran just before a packet.
static bool follows_loss(const struct tw_scan *scan, const struct tw_packet_time *times,
			 size_t packet)
{
	return scan->packets.items[packet].kind >= TW_PACKET_OVERFLOW && !times[packet].exact;
}

// Without CYC and MTC, the next TSC after a kernel entry comes when the thread is switched in
// again. If far more time passed than the instructions can take, the thread slept.
static bool ends_in_sleep(const struct tw_scan *scan, size_t packet, tw_time elapsed,
			  tw_time typical)
{
	const tw_time shortest_sleep = (tw_time)10000 * TW_TIME_SCALE;
	unsigned kind = scan->packets.items[packet].kind;
	return !scan->has_mtc && !scan->cycles &&
	       (kind == TW_PACKET_LEAVE || kind == TW_PACKET_INTERRUPT) &&
	       elapsed > 10 * typical + shortest_sleep;
}

// Interpolates the run of inexact packets that share the lower bound of `first`. Returns the index
// after it.
static size_t interpolate(const struct tw_scan *scan, const uint32_t *counts,
			  struct tw_packet_time *times, size_t first)
{
	size_t count = scan->packets.len, end = first + 1;
	while (end < count && !times[end].exact && times[end].min == times[first].min &&
	       !follows_loss(scan, times, end - 1))
		end++;
	for (size_t i = TW_MIN(end, count - 1); i > first; i--)
		times[i - 1].max = TW_MAX(times[i - 1].min, TW_MIN(times[i - 1].max, times[i].max));

	struct time_point from = point_before(scan, counts, times, first);
	struct time_point to = point_after(scan, counts, times, end - 1);
	// Next to a loss or a sleep, the known code gets only its typical time.
	tw_time typical =
		TW_MAX((tw_time)(to.position - from.position), 0) * TYPICAL_INSTRUCTION_TIME / 2;
	if (follows_loss(scan, times, end - 1) ||
	    ends_in_sleep(scan, end - 1, to.time - from.time, typical))
		to.time = TW_MIN(to.time, from.time + typical);
	else if (first && follows_loss(scan, times, first - 1) &&
		 times[first - 1].min == times[first].min)
		from.time = TW_MAX(from.time, to.time - typical);
	double slope = 0;
	if (to.position > from.position && to.time > from.time)
		slope = (double)(to.time - from.time) / (double)(to.position - from.position);
	for (size_t i = first; i < end; i++) {
		uint64_t position = TW_MIN(2 * count_at(scan, counts, i), to.position);
		position = TW_MAX(position, from.position);
		tw_time time = from.time + (tw_time)(slope * (double)(position - from.position));
		times[i].time = TW_MAX(times[i].min, TW_MIN(time, times[i].max));
	}
	return end;
}

void tw_estimate_packets(struct tw_packet_times *times, const uint32_t *counts)
{
	size_t count = times->scan->packets.len, run = 0;
	for (size_t first = 0, end; first < count; first = end) {
		end = first + 1;
		if (!times->stored.items[first].exact) {
			end = interpolate(times->scan, counts, times->stored.items, first);
			tw_keep_times_in_order(times, first, end, count);
		} else if (run < times->runs.len && first == times->runs.items[run].first) {
			end = times->runs.items[run++].last;
		}
	}
}

// Times a branch that comes after the first item of one packet, and before that of the next.
// `since` and `between` count instructions from the former: to the branch, and to the latter.
static inline void time_between(struct tw_branch *branch, struct tw_packet_time before,
				struct tw_packet_time after, int64_t since, int64_t between)
{
	// The divisor is slightly above `between`: never 0, and rounding cannot pass `after`.
	double part = (double)TW_MIN(since, between) / ((double)between + 0x1p-16);
	branch->time = before.time + (tw_time)((double)(after.time - before.time) * part);
	branch->time_min = before.min;
	branch->time_max = after.max;
}

// Times a branch that is the first item of a packet.
static inline void time_at(struct tw_branch *branch, struct tw_packet_time packet)
{
	branch->time = packet.time;
	branch->time_min = packet.min;
	branch->time_max = packet.max;
	branch->flags |= packet.exact * TW_BRANCH_STAMPED;
}

// How often the time changes from packet `first` to packet `last`. No run before `run` reaches past
// `first`.
static uint64_t count_stamps(const struct tw_packet_times *times, const struct tw_linear_run *run,
			     uint32_t first, uint32_t last)
{
	const struct tw_packet *packets = times->scan->packets.items;
	const struct tw_packet_time *stored = times->stored.items;
	uint64_t stamps = 0;
	for (size_t i = first; i < last; run++) {
		for (size_t end = TW_MIN(run->first, last); i < end; i++)
			stamps += stored[i + 1].min != stored[i].min;
		if (i == run->first && run->last <= last) {
			stamps += run->changes;
			i = run->last;
		}
		for (size_t end = TW_MIN(run->last, last); i < end; i++)
			stamps += packets[i + 1].cycles != packets[i].cycles;
	}
	return stamps;
}

// A segment's branches, as far as they have been timed.
struct branch_timer {
	const struct tw_packet_times *times;
	const uint32_t *counts;
	const struct tw_linear_run *run; // the first that reaches past the packet
	uint32_t packet, instructions;   // of the last branch
};

// The current interval of user code, from its resume.
struct user_interval {
	bool open;
	tw_time since;
	struct branch_timer start;
};

static void count_event(const struct branch_timer *timer, struct tw_branch *event,
			struct user_interval *running, struct tw_totals *totals)
{
	if (event->kind >= TW_BRANCH_TX_BEGIN && event->kind <= TW_BRANCH_TX_ABORT)
		return;
	if (event->kind == TW_BRANCH_GAP) {
		event->flags = 0;
		totals->gaps[event->gap]++;
	}
	if (running->open) {
		const struct tw_packet *packets = timer->times->scan->packets.items;
		const struct branch_timer *start = &running->start;
		tw_time_add(&totals->user_time, event->time - running->since);
		totals->cycles += packets[timer->packet].cycles - packets[start->packet].cycles;
		totals->stamps +=
			count_stamps(timer->times, start->run, start->packet, timer->packet);
	}
	*running = (struct user_interval){ event->kind == TW_BRANCH_RESUME, event->time, *timer };
}

// Times one branch, and those after it up to the first event, or the next end of a linear run or of
// the packets between two. Returns the last that it timed.
static inline __attribute__((always_inline)) struct tw_branch *
time_branches(struct branch_timer *timer, struct tw_branch *branch, const struct tw_branch *last,
	      bool linear)
{
	const struct tw_packet *packets = timer->times->scan->packets.items;
	const struct tw_packet_time *stored = timer->times->stored.items;
	const struct tw_exact_line line = timer->run->line;
	const uint32_t *counts = timer->counts;
	const tw_time end = linear ? timer->run->last : timer->run->first;
	const size_t last_packet = timer->times->scan->packets.len - 1;
	uint32_t instructions = timer->instructions;
	for (;; branch++) {
		size_t packet = branch->time, next = packet + (linear || packet < last_packet);
		uint32_t so_far = branch->instructions, base = counts[packets[packet].item];
		struct tw_packet_time before =
			linear ? tw_time_on_line(&line, &packets[packet]) : stored[packet];
		if (so_far == base)
			time_at(branch, before);
		else
			time_between(branch, before,
				     linear ? tw_time_on_line(&line, &packets[next]) : stored[next],
				     so_far - base, counts[packets[next].item] - base);
		branch->instructions = so_far - instructions;
		instructions = so_far;
		if (branch == last || branch->kind >= TW_BRANCH_SYSCALL || branch[1].time >= end) {
			timer->packet = packet;
			timer->instructions = instructions;
			return branch;
		}
	}
}

void tw_estimate_branches(const struct tw_packet_times *times, const uint32_t *counts,
			  uint32_t instructions, struct tw_branch *branches, size_t count,
			  struct tw_totals *totals)
{
	struct branch_timer timer = { times, counts, times->runs.items, 0, instructions };
	struct user_interval running = { .open = false };
	for (struct tw_branch *branch = branches, *last = branches + count - 1; branch <= last;
	     branch++) {
		while (branch->time >= timer.run->last)
			timer.run++;
		branch = branch->time >= timer.run->first
				 ? time_branches(&timer, branch, last, true)
				 : time_branches(&timer, branch, last, false);
		if (branch->kind >= TW_BRANCH_SYSCALL)
			count_event(&timer, branch, &running, totals);
	}
}
