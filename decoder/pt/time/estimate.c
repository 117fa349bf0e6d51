#include "decoder/pt/time/estimate.h"

#define TYPICAL_INSTRUCTION_TIME (TW_TIME_SCALE / 3)

// One end of an interpolation. `position` is twice the instruction count, so that it can lie
// halfway between two packets.
struct time_point {
	uint64_t position;
	tw_time time;
};

// Where a run of inexact packets begins: at the packet before, if that is their lower bound.
// Otherwise an anchor is, and it is taken to lie halfway between the two.
static struct time_point point_before(const struct tw_packet_time *first, bool has_previous)
{
	const struct tw_packet_time *previous = has_previous ? first - 1 : first;
	if (previous->exact && previous->max >= first->min)
		return (struct time_point){ 2ull * previous->instructions, previous->time };
	return (struct time_point){ (uint64_t)previous->instructions + first->instructions,
				    first->time };
}

static struct time_point point_after(const struct tw_packet_time *last, bool has_next)
{
	const struct tw_packet_time *next = has_next ? last + 1 : last;
	if (next->exact && next->min <= last->max)
		return (struct time_point){ 2ull * next->instructions, next->time };
	return (struct time_point){ (uint64_t)last->instructions + next->instructions, last->max };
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
static size_t interpolate(const struct tw_scan *scan, struct tw_packet_time *times, size_t first)
{
	size_t count = scan->packets.len, end = first + 1;
	while (end < count && !times[end].exact && times[end].min == times[first].min &&
	       !follows_loss(scan, times, end - 1))
		end++;
	for (size_t i = TW_MIN(end, count - 1); i > first; i--)
		times[i - 1].max = TW_MAX(times[i - 1].min, TW_MIN(times[i - 1].max, times[i].max));

	struct time_point from = point_before(&times[first], first > 0);
	struct time_point to = point_after(&times[end - 1], end < count);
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
		uint64_t position = TW_MIN(2ull * times[i].instructions, to.position);
		position = TW_MAX(position, from.position);
		tw_time time = from.time + (tw_time)(slope * (double)(position - from.position));
		times[i].time = TW_MAX(times[i].min, TW_MIN(time, times[i].max));
	}
	return end;
}

void tw_estimate_packets(const struct tw_scan *scan, const uint32_t *counts,
			 struct tw_packet_time *times)
{
	const struct tw_packet *packets = scan->packets.items;
	size_t count = scan->packets.len;
	for (size_t i = 0; i < count; i++)
		times[i].instructions = counts[packets[i].item];
	for (size_t first = 0, end; first < count; first = end) {
		end = first + 1;
		if (!times[first].exact) {
			end = interpolate(scan, times, first);
			tw_keep_times_in_order(times, first, end, count);
		}
	}
	times[count] = times[count - 1];
}

static inline void time_branch(struct tw_branch *restrict branch,
			       const struct tw_packet_time *restrict before)
{
	const struct tw_packet_time *after = before + 1;
	int64_t since = branch->instructions - before->instructions;
	int64_t between = after->instructions - before->instructions;
	// The divisor is slightly above `between`: never 0, and rounding cannot pass `after`.
	double part = (double)TW_MIN(since, between) / ((double)between + 0x1p-16);
	// A mask, all ones for the packet's first branch. An `if` here would be unpredictable.
	int64_t first = (since - 1) >> 63;
	branch->time = before->time + (tw_time)((double)(after->time - before->time) * part);
	branch->time_min = before->min;
	branch->time_max = after->max + ((before->max - after->max) & first);
	branch->flags |= (before->exact & first) * TW_BRANCH_STAMPED;
}

// The current interval of user code, from its resume.
struct user_interval {
	bool open;
	uint32_t packet;
	tw_time since;
};

// Not inlined, so that the loop over all branches keeps its registers.
static __attribute__((noinline)) void
count_user_time(const struct tw_scan *scan, const struct tw_packet_time *times,
		const struct tw_branch *branch, uint32_t packet, struct user_interval *running,
		struct tw_totals *totals)
{
	if (branch->kind >= TW_BRANCH_TX_BEGIN && branch->kind <= TW_BRANCH_TX_ABORT)
		return;
	if (running->open) {
		const struct tw_packet *packets = scan->packets.items;
		tw_time_add(&totals->user_time, branch->time - running->since);
		totals->cycles += packets[packet].cycles - packets[running->packet].cycles;
		uint64_t stamps = 0;
		for (uint32_t i = running->packet; i < packet; i++)
			stamps += times[i + 1].min != times[i].min;
		totals->stamps += stamps;
	}
	*running = (struct user_interval){ branch->kind == TW_BRANCH_RESUME, packet, branch->time };
}

void tw_estimate_branches(const struct tw_scan *scan, const struct tw_packet_time *times,
			  uint32_t instructions, struct tw_branch *branches, size_t count,
			  struct tw_totals *totals)
{
	struct user_interval running = { .open = false };
	for (struct tw_branch *branch = branches; branch < branches + count; branch++) {
		uint32_t packet = branch->time, so_far = branch->instructions;
		time_branch(branch, &times[packet]);
		branch->instructions = so_far - instructions;
		instructions = so_far;
		if (branch->kind >= TW_BRANCH_SYSCALL) {
			count_user_time(scan, times, branch, packet, &running, totals);
			if (branch->kind == TW_BRANCH_GAP) {
				branch->flags = 0;
				totals->gaps[branch->gap]++;
			}
		}
	}
}
