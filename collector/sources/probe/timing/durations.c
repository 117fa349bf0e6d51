#include "collector/sources/probe/timing/durations.h"

#include "base/vec.h"

void tw_durations_add(struct tw_durations *sum, const struct tw_durations *more)
{
	if (!more->calls)
		return;
	sum->min = sum->calls ? TW_MIN(sum->min, more->min) : more->min;
	sum->max = TW_MAX(sum->max, more->max);
	sum->sum += more->sum;
	sum->events_inside += more->events_inside;
	sum->squares += more->squares;
	// A running thread may be midway through an update, so take the total from the buckets.
	for (size_t i = 0; i < TW_BUCKETS; i++) {
		uint64_t calls = __atomic_load_n(&more->buckets[i], __ATOMIC_RELAXED);
		sum->buckets[i] += calls;
		sum->calls += calls;
	}
}

void tw_durations_shorten(struct tw_durations *durations, uint64_t was, uint64_t ticks)
{
	if (ticks >= was || was > TW_LONGEST_CALL || !durations->buckets[tw_bucket_of(was)])
		return;
	uint32_t highest = tw_bucket_of(was);
	durations->buckets[highest]--;
	durations->buckets[tw_bucket_of(ticks)]++;
	durations->sum -= was - ticks;
	durations->squares -= (unsigned __int128)was * was - (unsigned __int128)ticks * ticks;
	durations->min = TW_MIN(durations->min, ticks);
	if (durations->max != was)
		return;
	// The longest of the other calls is known only by its bucket.
	while (highest && !durations->buckets[highest])
		highest--;
	durations->max = TW_MAX(tw_bucket_start(highest), ticks);
}
