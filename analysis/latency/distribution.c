/* distribution.c: how durations are spread: their moments, their percentiles and a histogram. */
#include "analysis/latency/distribution.h"

#include "recording/format/probe.h"

#include <math.h>

#define EQUAL_BINS 16

bool tw_distribution_add(struct tw_distribution *spread, tw_time duration, tw_time doubt,
			 struct tw_error *err)
{
	uint64_t *count = tw_map_insert(&spread->counts, duration);
	if (!count)
		return tw_fail_memory(err);
	++*count;
	spread->calls++;
	spread->uncertainty += (double)doubt;
	return true;
}

static int rising(const void *a, const void *b)
{
	return TW_COMPARE(((const struct tw_tally *)a)->value, ((const struct tw_tally *)b)->value);
}

bool tw_distribution_seal(struct tw_distribution *spread, struct tw_error *err)
{
	tw_map_each(slot, &spread->counts)
		if (!tw_vec_push(&spread->tallies, (struct tw_tally){ slot->key, slot->value }))
			return tw_fail_memory(err);
	tw_map_free(&spread->counts);
	if (!spread->tallies.len)
		return true;
	tw_vec_sort(&spread->tallies, rising);
	spread->min = spread->tallies.items->value;
	spread->max = tw_vec_last(&spread->tallies)->value;
	double calls = (double)spread->calls, sum = 0, squares = 0;
	tw_vec_each(tally, &spread->tallies)
		sum += (double)tally->value * (double)tally->calls;
	spread->mean = sum / calls;
	tw_vec_each(tally, &spread->tallies)
		squares += pow((double)tally->value - spread->mean, 2) * (double)tally->calls;
	spread->stddev = calls > 1 ? sqrt(squares / (calls - 1)) : 0;
	spread->uncertainty /= calls;
	return true;
}

// Keeps untrusted values where rounding and scaling cannot overflow.
static tw_time sane(int64_t value)
{
	return TW_MIN(TW_MAX(value, 0), TW_TIME_MAX / 16);
}

static bool read_buckets(struct tw_cursor *cursor, const struct tw_histogram *whole,
			 struct tw_distribution *out, struct tw_error *err)
{
	out->min = sane(whole->min);
	out->max = TW_MAX(sane(whole->max), out->min);
	out->mean = (double)sane(whole->mean);
	out->stddev = (double)sane(whole->stddev);
	out->uncertainty = (double)sane(whole->uncertainty);
	for (struct tw_histogram_bucket bucket; tw_histogram_next(cursor, &bucket);) {
		tw_time middle = (sane(bucket.low) + sane(bucket.high)) / 2;
		struct tw_tally tally = { TW_MIN(TW_MAX(middle, out->min), out->max),
					  TW_MIN(bucket.calls, UINT64_MAX - out->calls) };
		if (!tw_vec_push(&out->tallies, tally))
			return tw_fail_memory(err);
		out->calls += tally.calls;
	}
	tw_vec_sort(&out->tallies, rising);
	return true;
}

bool tw_distribution_of_run(const struct tw_recording *recording, struct tw_distribution *out,
			    struct tw_error *err)
{
	tw_vec_each(blob, &recording->blobs) {
		struct tw_cursor cursor = tw_cursor_over(blob->data, blob->len);
		struct tw_histogram whole;
		if (blob->kind == TW_BLOB_HISTOGRAM && tw_histogram_read(&cursor, &whole))
			return read_buckets(&cursor, &whole, out, err);
	}
	return true;
}

void tw_distribution_free(struct tw_distribution *spread)
{
	tw_vec_free(&spread->tallies);
	tw_map_free(&spread->counts);
}

bool tw_distribution_tail(const struct tw_distribution *spread, uint64_t one_in, tw_time *out)
{
	// Even one call has a median.
	if (spread->calls < one_in && one_in > 2)
		return false;
	uint64_t rank = spread->calls - spread->calls / one_in, seen = 0;
	tw_vec_each(tally, &spread->tallies) {
		*out = tally->value;
		if ((seen += tally->calls) >= rank)
			return true;
	}
	return false;
}

// The least round number above `value`: one of `marks`, in tenths, times a power of ten.
static tw_time next_mark(tw_time value, const uint8_t *marks)
{
	for (tw_time tenth = TW_TIME_SCALE / 10; tenth < TW_TIME_MAX / 100; tenth *= 10)
		for (const uint8_t *mark = marks; *mark; mark++)
			if (*mark * tenth > value && *mark * tenth % TW_TIME_SCALE == 0)
				return *mark * tenth;
	return TW_TIME_MAX;
}

static const uint8_t fine_marks[] = { 10, 15, 20, 30, 50, 70, 0 };
static const uint8_t plain_marks[] = { 10, 20, 50, 0 };
static const uint8_t decade_marks[] = { 10, 0 };

static void equal_edges(tw_time min, tw_time max, struct tw_bins *bins)
{
	// Edges are shown with three digits, so finer ones would read the same.
	tw_time width = next_mark(TW_MAX((max - min) / EQUAL_BINS, max / 500), plain_marks);
	bins->edges[0] = min - min % width;
	for (; bins->count < TW_MAX_BINS && (!bins->count || bins->edges[bins->count] <= max);
	     bins->count++)
		bins->edges[bins->count + 1] = tw_time_sum(bins->edges[bins->count], width);
}

static bool logarithmic_edges(tw_time min, tw_time max, const uint8_t *marks, struct tw_bins *bins)
{
	*bins = (struct tw_bins){ 0 };
	for (tw_time edge; (edge = next_mark(bins->edges[0], marks)) <= min && edge < TW_TIME_MAX;)
		bins->edges[0] = edge;
	for (; bins->count < TW_MAX_BINS && bins->edges[bins->count] <= max; bins->count++)
		bins->edges[bins->count + 1] = next_mark(bins->edges[bins->count], marks);
	return bins->edges[bins->count] > max;
}

struct tw_bins tw_distribution_bins(const struct tw_distribution *spread)
{
	struct tw_bins bins = { 0 };
	tw_time min = spread->min, max = spread->max;
	if (max / 8 <= TW_MAX(min, TW_TIME_SCALE))
		equal_edges(min, max, &bins);
	else if (!logarithmic_edges(min, max, fine_marks, &bins) &&
		 !logarithmic_edges(min, max, plain_marks, &bins))
		logarithmic_edges(min, max, decade_marks, &bins);
	size_t bin = 0;
	tw_vec_each(tally, &spread->tallies) {
		while (bin + 1 < bins.count && tally->value >= bins.edges[bin + 1])
			bin++;
		bins.calls[bin] += tally->calls;
	}
	return bins;
}
