/* overview.c: a recording's totals, threads, time resolution and losses. */
#include "analysis/profile/overview.h"

#include "base/cleanup.h"
#include "decoder/timeline/losses.h"
#include "decoder/timeline/spans.h"
#include "recording/format/probe.h"

static bool sum_threads(struct tw_timeline *timeline, const struct tw_filter *filter,
			struct tw_overview *out, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	if (!tw_vec_fill(&out->threads, recording->threads.len))
		return tw_fail_memory(err);
	struct tw_thread_overview *rows = out->threads.items;
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_NO_SPANS, err);
	while (tw_spans_next_track(&spans)) {
		tw_spans_next(&spans); // returns no span, but reads the totals
		struct tw_thread_overview *row =
			&rows[spans.track->thread - recording->threads.items];
		out->traced_threads += !row->thread;
		out->bytes += spans.track->bytes - spans.track->repeated;
		row->thread = spans.track->thread;
		row->bytes += spans.track->bytes - spans.track->repeated;
		tw_totals_add(&row->totals, &spans.totals);
	}
	out->threads.len = 0;
	for (size_t i = 0; i < recording->threads.len; i++) {
		if (recording->threads.items[i].untraced && !filter->thread)
			rows[i].thread = &recording->threads.items[i];
		if (rows[i].thread)
			rows[out->threads.len++] = rows[i];
	}
	return !spans.failed;
}

tw_time tw_probe_resolution(const struct tw_recording *recording)
{
	tw_vec_each(blob, &recording->blobs) {
		struct tw_cursor cursor = tw_cursor_over(blob->data, blob->len);
		struct tw_probe_costs costs;
		if (blob->kind == TW_BLOB_PROBE_SETUP &&
		    tw_probe_read_part(&cursor, TW_PROBE_COSTS, &costs, sizeof(costs)))
			return costs.resolution;
	}
	return 0;
}

bool tw_overview_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		       struct tw_overview *out, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(timeline);
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	if (summary) {
		out->traced_threads =
			summary->threads -
			TW_MIN(tw_untraced_threads(recording, filter), summary->threads);
		out->bytes = summary->bytes;
	}
	if ((!summary && !sum_threads(timeline, filter, out, err)) ||
	    !tw_losses_find(timeline, filter, &out->losses, err))
		return false;
	out->complete = !out->losses && (filter->snapshot || !recording->omissions.len);
	out->totals = *tw_timeline_seen(timeline);
	out->snapshots = filter->snapshot ? 1 : recording->snapshots.len;
	out->has_branches = tw_source_caps(recording->setup.source)->has_branches;
	if (out->totals.cycles)
		out->ipc = (double)out->totals.instructions / (double)out->totals.cycles;
	out->interpolated = out->has_branches && tw_timeline_unit(timeline) == TW_UNIT_NS;
	if (tw_timeline_unit(timeline) == TW_UNIT_INSTRUCTIONS)
		out->resolution = TW_TIME_SCALE;
	else if (!out->has_branches)
		out->resolution = tw_probe_resolution(recording);
	else if (out->totals.stamps)
		out->resolution = out->totals.user_time / (tw_time)out->totals.stamps;
	if (!summary && !filter->thread && recording->streams.len) {
		uint64_t of_threads = out->bytes;
		out->bytes = 0;
		tw_vec_each(stream, &recording->streams)
			if (!filter->snapshot || stream->snapshot + 1 == filter->snapshot)
				out->bytes += stream->bytes - stream->repeated;
		out->bytes_of_no_thread = out->bytes - of_threads;
	}
	return tw_coverage_measure(timeline, filter, &out->coverage, err) &&
	       tw_missing_images(recording, &out->missing, err);
}

void tw_overview_free(struct tw_overview *overview)
{
	tw_vec_free(&overview->threads);
	tw_vec_free(&overview->missing);
}
