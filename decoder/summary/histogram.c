#include "decoder/summary/histogram.h"

#include "base/cleanup.h"

tw_time tw_bucket_middle(uint32_t bucket, enum tw_unit unit)
{
	uint64_t first = tw_bucket_start(bucket), width = tw_bucket_start(bucket + 1) - first;
	uint64_t middle = first + width / 2, step = tw_bucket_step(unit);
	return middle > TW_TIME_MAX / step ? TW_TIME_MAX : (tw_time)(middle * step);
}

// Adds the buckets of `more` to those of `sum`, or subtracts them.
static bool merge_buckets(struct tw_call_histogram *sum, const struct tw_call_histogram *more,
			  bool subtract)
{
	const uint32_t past_all = TW_HISTOGRAM_ROWS * TW_ROW_BUCKETS;
	__typeof__(sum->buckets) merged = { 0 };
	for (size_t i = 0, j = 0; i < sum->buckets.len || j < more->buckets.len;) {
		uint32_t left = i < sum->buckets.len ? sum->buckets.items[i].bucket : past_all;
		uint32_t right = j < more->buckets.len ? more->buckets.items[j].bucket : past_all;
		uint64_t calls = left <= right ? sum->buckets.items[i++].calls : 0;
		uint64_t change = right <= left ? more->buckets.items[j++].calls : 0;
		calls = subtract ? calls - TW_MIN(calls, change) : calls + change;
		struct tw_bucket_count bucket = { TW_MIN(left, right), calls };
		if (calls && !tw_vec_push(&merged, bucket)) {
			tw_vec_free(&merged);
			return false;
		}
	}
	tw_vec_free(&sum->buckets);
	sum->buckets = merged;
	return true;
}

bool tw_call_histogram_add(struct tw_call_histogram *sum, const struct tw_call_histogram *more)
{
	struct tw_call_moments *to = &sum->moments;
	const struct tw_call_moments *from = &more->moments;
	if (!merge_buckets(sum, more, false))
		return false;
	if (from->calls) {
		to->min = to->calls ? TW_MIN(to->min, from->min) : from->min;
		to->max = to->calls ? TW_MAX(to->max, from->max) : from->max;
	}
	to->calls += from->calls;
	to->untimed += from->untimed;
	to->sum += from->sum;
	to->squares += from->squares;
	to->uncertainty += from->uncertainty;
	return true;
}

bool tw_call_histogram_subtract(struct tw_call_histogram *later,
				const struct tw_call_histogram *earlier, enum tw_unit unit)
{
	struct tw_call_moments *to = &later->moments;
	const struct tw_call_moments *from = &earlier->moments;
	if (!merge_buckets(later, earlier, true))
		return false;
	to->calls -= from->calls;
	to->untimed -= TW_MIN(to->untimed, from->untimed);
	to->sum -= from->sum;
	to->squares -= from->squares;
	to->uncertainty -= from->uncertainty;
	if (!from->calls || !later->buckets.len)
		return true;
	tw_time min = to->min, max = to->max;
	tw_time lowest = tw_bucket_middle(later->buckets.items->bucket, unit);
	tw_time highest = tw_bucket_middle(tw_vec_last(&later->buckets)->bucket, unit);
	to->min = min < from->min ? min : TW_MIN(TW_MAX(lowest, min), max);
	to->max = max > from->max ? max : TW_MIN(TW_MAX(highest, min), max);
	return true;
}

void tw_call_histogram_free(struct tw_call_histogram *histogram)
{
	tw_vec_free(&histogram->buckets);
}

bool tw_call_counter_read(const struct tw_call_counter *counter, struct tw_call_histogram *sum)
{
	tw_cleanup(tw_call_histogram_free) struct tw_call_histogram read = {
		.moments = counter->moments
	};
	for (uint32_t row = 0; row < TW_HISTOGRAM_ROWS; row++)
		for (uint32_t i = 0; counter->rows[row] && i < TW_ROW_BUCKETS; i++) {
			struct tw_bucket_count count = { row * TW_ROW_BUCKETS + i,
							 counter->rows[row][i] };
			if (count.calls && !tw_vec_push(&read.buckets, count))
				return false;
		}
	return tw_call_histogram_add(sum, &read);
}

uint64_t tw_call_counter_over(const struct tw_call_counter *counter, tw_time duration,
			      enum tw_unit unit)
{
	uint32_t first = tw_bucket_of(duration / tw_bucket_step(unit)) + 1;
	uint64_t calls = 0;
	for (uint32_t row = first / TW_ROW_BUCKETS; row < TW_HISTOGRAM_ROWS; row++)
		for (uint32_t i = 0; counter->rows[row] && i < TW_ROW_BUCKETS; i++)
			calls += row * TW_ROW_BUCKETS + i >= first ? counter->rows[row][i] : 0;
	return calls;
}

void tw_call_counter_free(struct tw_call_counter *counter)
{
	for (size_t row = 0; row < TW_HISTOGRAM_ROWS; row++)
		free(counter->rows[row]);
}
