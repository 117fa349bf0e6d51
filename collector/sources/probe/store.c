#include "collector/sources/probe/store.h"

#include "base/cleanup.h"

#include <math.h>

// Appends a part's header and its fixed-size fields.
static void begin_blob(struct tw_buffer *blob, enum tw_probe_part part, const void *fixed,
		       size_t size)
{
	struct tw_probe_header header = { TW_PROBE_VERSION, part, size };
	tw_buffer_add(blob, &header, sizeof(header));
	tw_buffer_add(blob, fixed, size);
}

static bool write_blob(const struct tw_prober *prober, enum tw_blob_kind kind,
		       const struct tw_buffer *blob, struct tw_error *err)
{
	if (blob->failed)
		return tw_fail_memory(err);
	tw_writer_blob(prober->session->writer, (struct tw_stamp){ 0 }, kind, blob->data,
		       blob->len);
	return true;
}

static void add_text(struct tw_buffer *blob, const char *text)
{
	tw_buffer_add(blob, text, strlen(text) + 1);
}

bool tw_prober_write_plan(struct tw_prober *prober, const struct tw_module *module,
			  struct tw_plan *plan, struct tw_error *err)
{
	if (!prober->filter.records || plan->stored || plan->unpatchable || !plan->functions.len)
		return true;
	plan->stored = true;
	tw_cleanup(tw_buffer_free) struct tw_buffer blob = { 0 };
	if (!prober->costs_written) {
		const struct tw_probe_costs *costs = &prober->calibration.costs;
		begin_blob(&blob, TW_PROBE_COSTS, costs, sizeof(*costs));
		prober->costs_written = true;
		if (!write_blob(prober, TW_BLOB_PROBE_SETUP, &blob, err))
			return false;
		blob.len = 0;
	}
	struct tw_probe_table table = { .first = plan->first,
					.count = plan->functions.len,
					.build_id_len = module->build_id.len };
	memcpy(table.build_id, module->build_id.bytes, sizeof(table.build_id));
	begin_blob(&blob, TW_PROBE_TABLE, &table, sizeof(table));
	add_text(&blob, module->name);
	tw_vec_each(function, &plan->functions) {
		struct tw_probe_function stored = { function->address,
						    function->missed ?: function->skip };
		tw_buffer_add(&blob, &stored, sizeof(stored));
		add_text(&blob, function->name ? function->name : "");
	}
	return write_blob(prober, TW_BLOB_PROBE_SETUP, &blob, err);
}

bool tw_prober_write_drop(struct tw_prober *prober, uint64_t tsc, const uint32_t *numbers,
			  size_t count, struct tw_error *err)
{
	tw_cleanup(tw_buffer_free) struct tw_buffer blob = { 0 };
	struct tw_probe_drop drop = { tsc };
	begin_blob(&blob, TW_PROBE_DROP, &drop, sizeof(drop));
	tw_buffer_add(&blob, numbers, count * sizeof(*numbers));
	return write_blob(prober, TW_BLOB_PROBE_SETUP, &blob, err);
}

static int64_t picoseconds(const struct tw_prober *prober, long double ticks)
{
	return llroundl(ticks * TW_TIME_SCALE / prober->calibration.ticks_per_ns);
}

bool tw_prober_write_histogram(struct tw_prober *prober, const struct tw_durations *durations,
			       struct tw_error *err)
{
	if (!durations->calls)
		return true;
	const struct tw_probe_costs *costs = &prober->calibration.costs;
	long double mean = (long double)durations->sum / durations->calls;
	long double variance = (long double)durations->squares / durations->calls - mean * mean;
	struct tw_histogram histogram = {
		.calls = durations->calls,
		.min = picoseconds(prober, durations->min),
		.max = picoseconds(prober, durations->max),
		.mean = picoseconds(prober, mean),
		.stddev = picoseconds(prober, sqrtl(fmaxl(variance, 0))),
		.uncertainty = costs->resolution + costs->uncertainty[0] +
			       (int64_t)(durations->events_inside / (double)durations->calls *
					 (costs->uncertainty[0] + costs->uncertainty[1]) / 2),
	};
	tw_cleanup(tw_buffer_free) struct tw_buffer blob = { 0 };
	begin_blob(&blob, TW_PROBE_HISTOGRAM, &histogram, sizeof(histogram));
	for (uint32_t i = 0; i < TW_BUCKETS; i++) {
		struct tw_histogram_bucket bucket = { picoseconds(prober, tw_bucket_start(i)),
						      picoseconds(prober, tw_bucket_start(i + 1)),
						      durations->buckets[i] };
		if (bucket.calls)
			tw_buffer_add(&blob, &bucket, sizeof(bucket));
	}
	return write_blob(prober, TW_BLOB_HISTOGRAM, &blob, err);
}
