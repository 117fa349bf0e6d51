#include "decoder/events/track_events.h"

#include "base/cleanup.h"
#include "base/sort.h"

typedef TW_VEC(struct tw_interval) interval_list;

static int compare_periods(const void *a, const void *b)
{
	const struct tw_period *first = &((const struct tw_interval *)a)->period,
			       *second = &((const struct tw_interval *)b)->period;
	return first->start != second->start ? TW_COMPARE(first->start, second->start)
					     : TW_COMPARE(first->end, second->end);
}

// A thread that we stop leaves its CPU before the hold begins, and gets it back after the hold
// ends. The two overlapping intervals become one hold.
static void merge_overlaps(interval_list *off_cpu)
{
	size_t kept = 0;
	tw_vec_each(next, off_cpu) {
		struct tw_interval *last = kept ? &off_cpu->items[kept - 1] : NULL;
		if (!last || next->period.start >= last->period.end) {
			off_cpu->items[kept++] = *next;
			continue;
		}
		last->period.end = TW_MAX(last->period.end, next->period.end);
		if (next->function == TW_FUNCTION_HELD)
			last->function = TW_FUNCTION_HELD;
	}
	off_cpu->len = kept;
}

// Null if none was taken at or after the time.
static const struct tw_snapshot *next_snapshot(const struct tw_recording *recording, uint64_t time)
{
	size_t low = 0, high = recording->snapshots.len;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (recording->snapshots.items[middle].time < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low < recording->snapshots.len ? &recording->snapshots.items[low] : NULL;
}

static bool stopped_for(const struct tw_snapshot *snapshot, const struct tw_thread *thread)
{
	return snapshot->tid == thread->tid &&
	       (snapshot->reason == TW_REASON_TRIGGER || snapshot->reason == TW_REASON_ENTRY ||
		snapshot->reason == TW_REASON_REGION || snapshot->reason == TW_REASON_MARKER);
}

// If the switch back in is in no snapshot, all that is known is that the thread was still out when
// the next one was taken. If it fired that one, it was at our breakpoint: that hold is recorded
// only once it has ended.
static struct tw_interval after_switch(const struct tw_recording *recording,
				       const struct tw_thread *thread, const struct tw_switch *out)
{
	bool is_last = out == tw_vec_last(&thread->switches);
	struct tw_interval off = { .period = { out->time, is_last ? UINT64_MAX : out[1].time },
				   .function = TW_FUNCTION_OFF_CPU,
				   .preempted = out->preempted };
	const struct tw_snapshot *next =
		is_last || out[1].out ? next_snapshot(recording, out->time) : NULL;
	if (!next || next->time >= off.period.end)
		return off;
	if (!is_last)
		off.period.end = next->time + 1;
	if (!out->preempted && stopped_for(next, thread))
		off.function = TW_FUNCTION_HELD;
	return off;
}

static bool find_off_cpu(const struct tw_recording *recording, const struct tw_thread *thread,
			 interval_list *out)
{
	tw_vec_each(change, &thread->switches)
		if (change->out && !tw_vec_push(out, after_switch(recording, thread, change)))
			return false;
	tw_vec_each(hold, &thread->holds) {
		struct tw_interval held = { .period = { hold->start, hold->end },
					    .function = TW_FUNCTION_HELD };
		if (hold->end > hold->start && !tw_vec_push(out, held))
			return false;
	}
	tw_vec_sort(out, compare_periods);
	merge_overlaps(out);
	return true;
}

bool tw_track_events_add(struct tw_track_events *events, struct tw_interval interval)
{
	const struct tw_interval *last =
		events->intervals.len ? tw_vec_last(&events->intervals) : NULL;
	interval.off_cpu_before = last ? last->off_cpu_before : 0;
	if (last && last->function != TW_FUNCTION_KERNEL)
		interval.off_cpu_before += last->end - last->start;
	return tw_vec_push(&events->intervals, interval);
}

// Adds what is left of an interval after the last one.
static bool add_rest(struct tw_track_events *events, uint64_t origin, struct tw_interval interval,
		     int32_t syscall)
{
	if (events->intervals.len)
		interval.period.start =
			TW_MAX(interval.period.start, tw_vec_last(&events->intervals)->period.end);
	interval.start = tw_time_since(origin, interval.period.start);
	interval.end = tw_time_since(origin, interval.period.end);
	interval.syscall = syscall;
	return interval.end <= interval.start || tw_track_events_add(events, interval);
}

static struct tw_interval in_kernel(uint64_t start, uint64_t end)
{
	return (struct tw_interval){ .period = { start, end }, .function = TW_FUNCTION_KERNEL };
}

// A system call is in the kernel wherever it is not off the CPU.
bool tw_track_events_add_intervals(const struct tw_recording *recording,
				   const struct tw_thread *thread, uint64_t origin,
				   struct tw_track_events *out)
{
	tw_cleanup(tw_vec_free) interval_list off_cpu = { 0 };
	bool ok = find_off_cpu(recording, thread, &off_cpu);
	size_t next = 0;
	tw_vec_each(call, &thread->kernel_events) {
		if (call->kind != TW_KERNEL_SYSCALL)
			continue;
		for (; next < off_cpu.len && off_cpu.items[next].period.start < call->end; next++) {
			const struct tw_interval *off = &off_cpu.items[next];
			bool inside = off->period.start >= call->time;
			ok = ok &&
			     add_rest(out, origin, in_kernel(call->time, off->period.start),
				      call->number) &&
			     add_rest(out, origin, *off, inside ? call->number : TW_NO_SYSCALL);
		}
		ok = ok && add_rest(out, origin, in_kernel(call->time, call->end), call->number);
	}
	for (; next < off_cpu.len; next++)
		ok = ok && add_rest(out, origin, off_cpu.items[next], TW_NO_SYSCALL);
	return ok;
}

static bool add_samples(const struct tw_thread *thread, uint64_t origin,
			struct tw_track_events *out)
{
	tw_vec_each(sample, &thread->samples) {
		struct tw_placed_sample placed = { tw_time_since(origin, sample->time), sample };
		if (sample->time >= origin && !tw_vec_push(&out->samples[sample->event], placed))
			return false;
	}
	tw_vec_each(period, &thread->unsampled)
		if (period->end > origin &&
		    (!tw_vec_push(&out->unsampled, tw_time_since(origin, period->start)) ||
		     !tw_vec_push(&out->unsampled, tw_time_since(origin, period->end))))
			return false;
	return true;
}

// Whether a thread without switches had none, rather than that they were not recorded.
static bool has_all_switches(const struct tw_recording *recording)
{
	tw_vec_each(omission, &recording->omissions)
		if (omission->kind == TW_OMITTED_SWITCHES)
			return false;
	tw_vec_each(thread, &recording->threads)
		if (thread->switches.len)
			return true;
	// Under `pt`, perf events may be allowed and the switches still lack a clock.
	return recording->setup.sampling.count &&
	       !tw_source_caps(recording->setup.source)->has_branches;
}

bool tw_track_events_of_threads(const struct tw_recording *recording, uint64_t origin,
				tw_track_events_list *out)
{
	if (!tw_vec_fill(out, recording->threads.len))
		return false;
	bool all_switches = has_all_switches(recording);
	for (size_t i = 0; i < recording->threads.len; i++) {
		const struct tw_thread *thread = &recording->threads.items[i];
		struct tw_track_events *events = &out->items[i];
		events->sampled = recording->setup.sampling.count;
		events->knows_off_cpu = all_switches || thread->switches.len;
		if (!tw_track_events_add_intervals(recording, thread, origin, events) ||
		    !add_samples(thread, origin, events))
			return false;
	}
	return true;
}

void tw_track_events_free(struct tw_track_events *events)
{
	tw_vec_free(&events->intervals);
	tw_vec_free(&events->unsampled);
	for (size_t event = 0; event < TW_MAX_SAMPLED; event++)
		tw_vec_free(&events->samples[event]);
}

void tw_track_events_list_free(tw_track_events_list *list)
{
	tw_vec_each(events, list)
		tw_track_events_free(events);
	tw_vec_free(list);
}

// The lists are searched by their first member, a time that is never negative.

size_t tw_first_interval_after(const struct tw_track_events *events, tw_time time)
{
	size_t begun = tw_vec_count_up_to(&events->intervals, time);
	return begun - (begun && events->intervals.items[begun - 1].end > time);
}

size_t tw_first_sample_from(const tw_placed_samples *samples, tw_time time)
{
	return time > 0 ? tw_vec_count_up_to(samples, time - 1) : 0;
}

static tw_time off_cpu_until(const struct tw_track_events *events, tw_time time)
{
	const struct tw_interval *last = tw_vec_at_or_before(&events->intervals, time);
	if (!last || last->function == TW_FUNCTION_KERNEL)
		return last ? last->off_cpu_before : 0;
	return last->off_cpu_before + TW_MIN(last->end, time) - last->start;
}

tw_time tw_off_cpu_between(const struct tw_track_events *events, tw_time start, tw_time end)
{
	return off_cpu_until(events, end) - off_cpu_until(events, start);
}

tw_time tw_held_between(const struct tw_track_events *events, tw_time start, tw_time end)
{
	tw_time held = 0;
	for (size_t i = tw_first_interval_after(events, start);
	     i < events->intervals.len && events->intervals.items[i].start < end; i++) {
		const struct tw_interval *each = &events->intervals.items[i];
		if (each->function == TW_FUNCTION_HELD)
			held += TW_MIN(each->end, end) - TW_MAX(each->start, start);
	}
	return held;
}

// Until when all is sampled from a time on; -1 if that time is not.
static tw_time sampled_until(const struct tw_track_events *events, tw_time time)
{
	size_t edges = tw_vec_count_up_to(&events->unsampled, time);
	if (edges % 2)
		return -1;
	return edges < events->unsampled.len ? events->unsampled.items[edges] : TW_TIME_MAX;
}

bool tw_is_all_sampled(const struct tw_track_events *events, tw_time start, tw_time end)
{
	return sampled_until(events, start) >= end;
}

bool tw_find_events_slowly(struct tw_event_finder *finder, tw_time start, tw_time end,
			   struct tw_event_counts *out)
{
	const struct tw_track_events *events = finder->events;
	*out = (struct tw_event_counts){ .off_cpu = tw_off_cpu_between(events, start, end) };
	// The quiet time around `start` runs from the last thing before it to the first from it on.
	size_t edge = tw_vec_count_up_to(&events->unsampled, start);
	tw_time from = edge ? events->unsampled.items[edge - 1] : 0;
	tw_time until = sampled_until(events, start);
	out->partial = until < end;
	size_t next = tw_first_interval_after(events, start);
	from = TW_MAX(from, next ? events->intervals.items[next - 1].end : 0);
	if (next < events->intervals.len)
		until = TW_MIN(until, events->intervals.items[next].start);
	bool any = out->partial || out->off_cpu;
	for (uint32_t event = 0; event < events->sampled; event++) {
		const tw_placed_samples *samples = &events->samples[event];
		size_t first = tw_first_sample_from(samples, start);
		from = TW_MAX(from, first ? samples->items[first - 1].time + 1 : 0);
		if (first == samples->len)
			continue;
		until = TW_MIN(until, samples->items[first].time);
		if (samples->items[first].time < end)
			out->samples[event] = tw_first_sample_from(samples, end) - first;
		any |= out->samples[event];
	}
	finder->quiet_from = from;
	finder->quiet_until = until;
	return any;
}
