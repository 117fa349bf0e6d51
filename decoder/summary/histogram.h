/* histogram.h: the durations of a function's calls, in the buckets of base/buckets.h.
 *
 * The count, the extremes and the sums are exact, and any duration is within 0.8% of the middle of
 * its bucket. Histograms of one clock can be added and subtracted. */
#pragma once

#include "base/buckets.h"
#include "base/units.h"
#include "base/vec.h"

// A tw_time has 63 bits, and the first two rows of buckets are both of width 1.
#define TW_HISTOGRAM_ROWS (64 - TW_BUCKET_BITS)
#define TW_ROW_BUCKETS (1 << TW_BUCKET_BITS)

struct tw_call_moments {
	unsigned __int128 sum, squares; // of the durations
	unsigned __int128 uncertainty;  // the sum of how far each may be from the truth
	uint64_t calls;
	uint64_t untimed; // further calls, of which the start or the end was not seen
	tw_time min, max; // of no meaning without calls
};

struct tw_bucket_count {
	uint32_t bucket;
	uint64_t calls;
};

// A zeroed one is empty.
struct tw_call_histogram {
	struct tw_call_moments moments;
	TW_VEC(struct tw_bucket_count) buckets; // ascending, and none is empty
};

// What is put in buckets is a duration in these steps, so that small counts of instructions stay
// exact.
static inline tw_time tw_bucket_step(enum tw_unit unit)
{
	return unit == TW_UNIT_NS ? 1 : TW_TIME_SCALE;
}

// The duration that stands for all in a bucket.
tw_time tw_bucket_middle(uint32_t bucket, enum tw_unit unit);

void tw_call_histogram_free(struct tw_call_histogram *histogram);
// These return false when memory runs out.
bool tw_call_histogram_add(struct tw_call_histogram *sum, const struct tw_call_histogram *more);
// Leaves the calls that have ended since an earlier state of the same histogram. An extreme that is
// not among those calls is then known only by its bucket.
bool tw_call_histogram_subtract(struct tw_call_histogram *later,
				const struct tw_call_histogram *earlier, enum tw_unit unit);

// A histogram in the form that is quick to count in. A zeroed one is empty.
struct tw_call_counter {
	struct tw_call_moments moments;
	uint64_t *rows[TW_HISTOGRAM_ROWS]; // of buckets; null while all are 0
};

static inline bool tw_call_counter_add(struct tw_call_counter *counter, tw_time duration,
				       tw_time uncertainty, enum tw_unit unit)
{
	uint32_t bucket = tw_bucket_of(unit == TW_UNIT_NS ? duration : duration / TW_TIME_SCALE);
	uint64_t **row = &counter->rows[bucket / TW_ROW_BUCKETS];
	if (__builtin_expect(!*row, false) && !(*row = calloc(TW_ROW_BUCKETS, sizeof(**row))))
		return false;
	(*row)[bucket % TW_ROW_BUCKETS]++;
	struct tw_call_moments *moments = &counter->moments;
	if (!moments->calls++ || duration < moments->min)
		moments->min = duration;
	moments->max = TW_MAX(moments->max, duration);
	moments->sum += (uint64_t)duration;
	moments->squares += (unsigned __int128)(uint64_t)duration * (uint64_t)duration;
	moments->uncertainty += (uint64_t)uncertainty;
	return true;
}

// Adds the counter's calls to a histogram.
bool tw_call_counter_read(const struct tw_call_counter *counter, struct tw_call_histogram *sum);
// The calls in the buckets above that of `duration`.
uint64_t tw_call_counter_over(const struct tw_call_counter *counter, tw_time duration,
			      enum tw_unit unit);
void tw_call_counter_free(struct tw_call_counter *counter);
