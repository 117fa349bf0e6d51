#include "analysis/latency/distribution.h"

#include "recording/format/probe.h"

#include <math.h>

#define EQUAL_BINS 16

bool tw_distribution_add(struct tw_distribution *distribution, tw_time duration,
			 tw_time uncertainty, struct tw_error *err)
{
	uint64_t *count = tw_map_insert(&distribution->counts, duration);
	if (!count)
		return tw_fail_memory(err);
	++*count;
	distribution->calls++;
	distribution->uncertainty += (double)uncertainty;
	return true;
}

static int ascending(const void *a, const void *b)
{
	return TW_COMPARE(((const struct tw_duration_count *)a)->value,
			  ((const struct tw_duration_count *)b)->value);
}

bool tw_distribution_finish(struct tw_distribution *distribution, struct tw_error *err)
{
	tw_map_each(slot, &distribution->counts)
		if (!tw_vec_push(&distribution->values,
				 (struct tw_duration_count){ slot->key, slot->value }))
			return tw_fail_memory(err);
	tw_map_free(&distribution->counts);
	if (!distribution->values.len)
		return true;
	tw_vec_sort(&distribution->values, ascending);
	distribution->min = distribution->values.items->value;
	distribution->max = tw_vec_last(&distribution->values)->value;
	double calls = (double)distribution->calls, sum = 0, squares = 0;
	tw_vec_each(entry, &distribution->values)
		sum += (double)entry->value * (double)entry->calls;
	distribution->mean = sum / calls;
	tw_vec_each(entry, &distribution->values)
		squares += pow((double)entry->value - distribution->mean, 2) * (double)entry->calls;
	distribution->stddev = calls > 1 ? sqrt(squares / (calls - 1)) : 0;
	distribution->uncertainty /= calls;
	return true;
}

// Keeps untrusted values where rounding and scaling cannot overflow.
static tw_time clamp_time(int64_t value)
{
	return TW_MIN(TW_MAX(value, 0), TW_TIME_MAX / 16);
}

static bool read_buckets(struct tw_cursor *cursor, const struct tw_histogram *whole,
			 struct tw_distribution *out, struct tw_error *err)
{
	out->min = clamp_time(whole->min);
	out->max = TW_MAX(clamp_time(whole->max), out->min);
	out->mean = (double)clamp_time(whole->mean);
	out->stddev = (double)clamp_time(whole->stddev);
	out->uncertainty = (double)clamp_time(whole->uncertainty);
	for (struct tw_histogram_bucket bucket; tw_histogram_next(cursor, &bucket);) {
		tw_time middle = (clamp_time(bucket.low) + clamp_time(bucket.high)) / 2;
		struct tw_duration_count entry = { TW_MIN(TW_MAX(middle, out->min), out->max),
						   TW_MIN(bucket.calls, UINT64_MAX - out->calls) };
		if (!tw_vec_push(&out->values, entry))
			return tw_fail_memory(err);
		out->calls += entry.calls;
	}
	tw_vec_sort(&out->values, ascending);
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

bool tw_distribution_of_histogram(const struct tw_call_histogram *histogram, enum tw_unit unit,
				  struct tw_distribution *out, struct tw_error *err)
{
	const struct tw_call_moments *moments = &histogram->moments;
	if (!moments->calls)
		return true;
	out->calls = moments->calls;
	out->min = clamp_time(moments->min);
	out->max = clamp_time(moments->max);
	// Subtracting the whole part of the mean in integers leaves no large terms to cancel.
	unsigned __int128 whole = moments->sum / out->calls, rest = moments->sum % out->calls;
	double calls = (double)out->calls, fraction = (double)rest / calls;
	double squares = (double)(moments->squares - whole * (moments->sum + rest)) -
			 fraction * (double)rest;
	out->mean = fmin((double)whole + fraction, (double)out->max);
	out->stddev = calls > 1 ? sqrt(fmax(squares, 0) / (calls - 1)) : 0;
	out->uncertainty = (double)moments->uncertainty / calls;
	tw_vec_each(count, &histogram->buckets) {
		tw_time middle = tw_bucket_middle(count->bucket, unit);
		struct tw_duration_count entry = { TW_MIN(TW_MAX(middle, out->min), out->max),
						   count->calls };
		if (!tw_vec_push(&out->values, entry))
			return tw_fail_memory(err);
	}
	return true;
}

void tw_distribution_free(struct tw_distribution *distribution)
{
	tw_vec_free(&distribution->values);
	tw_map_free(&distribution->counts);
}

bool tw_distribution_quantile(const struct tw_distribution *distribution, uint64_t one_in,
			      tw_time *out)
{
	// Even one call has a median.
	if (distribution->calls < one_in && one_in > 2)
		return false;
	uint64_t rank = distribution->calls - distribution->calls / one_in, seen = 0;
	tw_vec_each(entry, &distribution->values) {
		*out = entry->value;
		if ((seen += entry->calls) >= rank)
			return true;
	}
	return false;
}

static const struct {
	const char *name;
	uint64_t one_in;
} stats[] = {
	[TW_STAT_MEAN] = { "mean", 0 },      [TW_STAT_P50] = { "p50", 2 },
	[TW_STAT_P90] = { "p90", 10 },       [TW_STAT_P99] = { "p99", 100 },
	[TW_STAT_P99_9] = { "p99.9", 1000 }, [TW_STAT_P99_99] = { "p99.99", 10000 },
	[TW_STAT_MAX] = { "max", 0 },
};

const char *tw_stat_name(enum tw_stat stat)
{
	return stats[stat].name;
}

uint64_t tw_stat_one_in(enum tw_stat stat)
{
	return stats[stat].one_in;
}

bool tw_distribution_stat(const struct tw_distribution *distribution, enum tw_stat stat,
			  tw_time *out)
{
	if (stats[stat].one_in)
		return tw_distribution_quantile(distribution, stats[stat].one_in, out);
	*out = stat == TW_STAT_MAX ? distribution->max : tw_time_round(distribution->mean);
	return distribution->calls;
}

// The least round number above `value`: one of `steps`, in tenths, times a power of ten.
static tw_time next_round_number(tw_time value, const uint8_t *steps)
{
	for (tw_time tenth = TW_TIME_SCALE / 10; tenth < TW_TIME_MAX / 100; tenth *= 10)
		for (const uint8_t *step = steps; *step; step++)
			if (*step * tenth > value && *step * tenth % TW_TIME_SCALE == 0)
				return *step * tenth;
	return TW_TIME_MAX;
}

static const uint8_t fine_steps[] = { 10, 15, 20, 30, 50, 70, 0 };
static const uint8_t coarse_steps[] = { 10, 20, 50, 0 };
static const uint8_t decade_steps[] = { 10, 0 };

static void equal_edges(tw_time min, tw_time max, struct tw_bins *bins)
{
	// Edges are shown with three digits, so finer ones would read the same.
	tw_time width =
		next_round_number(TW_MAX((max - min) / EQUAL_BINS, max / 500), coarse_steps);
	bins->edges[0] = min - min % width;
	for (; bins->count < TW_MAX_BINS && (!bins->count || bins->edges[bins->count] <= max);
	     bins->count++)
		bins->edges[bins->count + 1] = tw_time_sum(bins->edges[bins->count], width);
}

static bool logarithmic_edges(tw_time min, tw_time max, const uint8_t *steps, struct tw_bins *bins)
{
	*bins = (struct tw_bins){ 0 };
	for (tw_time edge;
	     (edge = next_round_number(bins->edges[0], steps)) <= min && edge < TW_TIME_MAX;)
		bins->edges[0] = edge;
	for (; bins->count < TW_MAX_BINS && bins->edges[bins->count] <= max; bins->count++)
		bins->edges[bins->count + 1] = next_round_number(bins->edges[bins->count], steps);
	return bins->edges[bins->count] > max;
}

struct tw_bins tw_distribution_bins(const struct tw_distribution *distribution)
{
	struct tw_bins bins = { 0 };
	tw_time min = distribution->min, max = distribution->max;
	if (max / 8 <= TW_MAX(min, TW_TIME_SCALE))
		equal_edges(min, max, &bins);
	else if (!logarithmic_edges(min, max, fine_steps, &bins) &&
		 !logarithmic_edges(min, max, coarse_steps, &bins))
		logarithmic_edges(min, max, decade_steps, &bins);
	size_t bin = 0;
	tw_vec_each(entry, &distribution->values) {
		while (bin + 1 < bins.count && entry->value >= bins.edges[bin + 1])
			bin++;
		bins.calls[bin] += entry->calls;
	}
	return bins;
}
