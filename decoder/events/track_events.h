/* track_events.h: what the kernel reported about a thread, laid on a track's clock: its time off
 * the CPU and in system calls, and its samples.
 *
 * Spans know nothing of this. A span's share is looked up by its time, from its start up to but
 * not at its end, so decoding costs the same with events as without. */
#pragma once

#include "base/limits.h"
#include "decoder/functions.h"
#include "image/system_calls.h"

#define TW_LATEST_TIME (TW_MAX_DAYS * 86400LL * 1000000000 * TW_TIME_SCALE)

// Converts a perf time to a tw_time from `origin`, clamped to the valid range.
static inline tw_time tw_time_since(uint64_t origin, uint64_t perf_time)
{
	if (perf_time <= origin)
		return 0;
	return (tw_time)TW_MIN(perf_time - origin, TW_LATEST_TIME / TW_TIME_SCALE) * TW_TIME_SCALE;
}

// A time in which the thread ran none of its own code.
struct tw_interval {
	tw_time start, end;
	struct tw_period period; // the same in perf time, as it was measured
	tw_time off_cpu_before;  // the sum over all earlier intervals
	uint32_t function;       // TW_FUNCTION_KERNEL, TW_FUNCTION_OFF_CPU or TW_FUNCTION_HELD
	int32_t syscall;         // that it lies in, or TW_NO_SYSCALL
	bool preempted;
	bool cut;    // the track ends before it does
	bool in_gap; // so it has no span
};

struct tw_placed_sample {
	tw_time time;
	const struct tw_sample *sample;
};

typedef TW_VEC(struct tw_placed_sample) tw_placed_samples;

// Each list is by time. A zeroed one is empty.
struct tw_track_events {
	TW_VEC(struct tw_interval) intervals; // disjoint
	tw_placed_samples samples[TW_MAX_SAMPLED];
	// Samples may be missing from each even entry until the next one.
	TW_VEC(tw_time) unsampled;
	uint32_t sampled;   // how many events were
	bool knows_off_cpu; // the thread's context switches were recorded
};

typedef TW_VEC(struct tw_track_events) tw_track_events_list;

// Makes one for each thread of the recording, with its times as they were measured. False when
// memory runs out.
bool tw_track_events_of_threads(const struct tw_recording *recording, uint64_t origin,
				tw_track_events_list *out);
// Adds just the intervals of one thread, in the same way.
bool tw_track_events_add_intervals(const struct tw_recording *recording,
				   const struct tw_thread *thread, uint64_t origin,
				   struct tw_track_events *out);
// Appends an interval, and sets its `off_cpu_before`.
bool tw_track_events_add(struct tw_track_events *events, struct tw_interval interval);
void tw_track_events_free(struct tw_track_events *events);
void tw_track_events_list_free(tw_track_events_list *list);

// The index of the first interval that ends after a time.
size_t tw_first_interval_after(const struct tw_track_events *events, tw_time time);
// The index of the first sample at or after a time.
size_t tw_first_sample_from(const tw_placed_samples *samples, tw_time time);
// How much of a time the thread was off the CPU, or held by tickwise.
tw_time tw_off_cpu_between(const struct tw_track_events *events, tw_time start, tw_time end);
// The part of that for which it was held.
tw_time tw_held_between(const struct tw_track_events *events, tw_time start, tw_time end);
bool tw_is_all_sampled(const struct tw_track_events *events, tw_time start, tw_time end);

struct tw_event_counts {
	tw_time off_cpu;
	uint64_t samples[TW_MAX_SAMPLED];
	bool partial; // `samples` are lower bounds
};

// Looks up the events in spans. Nearly all spans have none, so it remembers the last quiet time.
// Set `events`, and zero the rest.
struct tw_event_finder {
	const struct tw_track_events *events;
	tw_time quiet_from, quiet_until;
};

bool tw_find_events_slowly(struct tw_event_finder *finder, tw_time start, tw_time end,
			   struct tw_event_counts *out);

// False, leaving `out` undefined, if nothing happened in that time and nothing is missing from it.
static inline bool tw_find_events(struct tw_event_finder *finder, tw_time start, tw_time end,
				  struct tw_event_counts *out)
{
	return (start < finder->quiet_from || end > finder->quiet_until) &&
	       tw_find_events_slowly(finder, start, end, out);
}
