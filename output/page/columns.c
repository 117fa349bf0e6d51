#include "output/page/columns.h"

#include "base/cleanup.h"

#define SECOND (1000000000ll * TW_TIME_SCALE)
#define ADDRESS_BITS 47

// Numbers the distinct keys from 0. Sets `*failed` when memory runs out.
static uint64_t number_of(struct tw_map *numbers, uint64_t key, bool *failed)
{
	uint64_t number = tw_map_intern(numbers, key);
	*failed |= !number;
	return number ? number - 1 : 0;
}

static bool find_site(struct tw_page_spans *spans, struct tw_labels *labels,
		      const struct tw_span *span, struct tw_wait wait, uint64_t *out,
		      struct tw_error *err)
{
	const struct tw_ancestor *parent = spans->open.len ? tw_vec_last(&spans->open) : NULL;
	bool failed = false;
	struct tw_image *image = NULL;
	if (parent && span->call_site)
		image = tw_functions_get(labels->functions, parent->function).image;
	uint64_t address = number_of(&spans->image_numbers, (uintptr_t)image, &failed)
			   << ADDRESS_BITS;
	address = number_of(&spans->address_numbers, address ^ span->call_site, &failed);
	if (tw_span_has_wait(span)) {
		uint64_t kind = (uint64_t)(uint32_t)wait.syscall << 3 | wait.in_fault << 2 |
				wait.preempted << 1 | wait.blocked;
		address = number_of(&spans->wait_numbers, address << 35 | kind, &failed);
	}
	*out = number_of(&spans->site_numbers, address << 32 | span->function, &failed);
	if (failed)
		return tw_fail_memory(err);
	if (*out < spans->sites.len)
		return true;
	const struct tw_label *label = tw_label_of(labels, span->function);
	if (!label)
		return tw_fail_memory(err);
	struct tw_page_site site = { .label = label->id - 1, .wait = wait };
	if (image && !tw_image_line_at(image, span->call_site, &site.called_from))
		site.called_from = (struct tw_line){ 0 };
	return tw_vec_push(&spans->sites, site) || tw_fail_memory(err);
}

static uint64_t zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static void add_values(struct tw_page_spans *spans, struct tw_page_track *track,
		       const struct tw_span *span, const struct tw_merged *merged, uint64_t site)
{
	tw_time seconds = span->start / SECOND - track->last_start / SECOND;
	tw_time duration = span->end - span->start;
	const uint64_t values[TW_COLUMNS] = {
		[TW_COLUMN_SITE] = site,
		[TW_COLUMN_LEVEL] = spans->open.len,
		[TW_COLUMN_FLAGS] =
			span->flags % TW_PAGE_MERGED | (merged->spans ? TW_PAGE_MERGED : 0),
		[TW_COLUMN_SECONDS] = (uint64_t)seconds,
		[TW_COLUMN_START] = (uint64_t)(seconds ? span->start % SECOND
						       : span->start - track->last_start),
		[TW_COLUMN_DURATION] = (uint64_t)duration,
		[TW_COLUMN_BELOW] = zigzag(duration - span->duration_min),
		[TW_COLUMN_ABOVE] = zigzag(span->duration_max - duration),
		[TW_COLUMN_INSTRUCTIONS] = span->instructions,
		[TW_COLUMN_ID] = zigzag((int64_t)(span->id - spans->last_id)),
		[TW_COLUMN_SPANS] = merged->spans,
		[TW_COLUMN_BUSY] = (uint64_t)merged->busy,
		[TW_COLUMN_OFF_CPU] = (uint64_t)merged->off_cpu,
	};
	for (size_t i = 0; i < (merged->spans ? TW_COLUMNS : TW_COLUMN_SPANS); i++)
		tw_buffer_varint(&spans->columns[i], values[i]);
	if (!track->spans++)
		track->start = span->start;
	track->end = TW_MAX(track->end, span->end);
	track->last_start = span->start;
	spans->merged += merged->spans > 0;
	spans->last_id = span->id;
	spans->count++;
}

static bool note_wait(struct tw_page_spans *spans, const struct tw_track_events *events,
		      const struct tw_track *track, const struct tw_span *span)
{
	struct tw_long_wait wait = { spans->count, track, tw_interval_of(events, span),
				     .in_trigger = spans->triggers.open };
	return !wait.interval || tw_long_waits_offer(&spans->waits, wait, &spans->open);
}

static bool add_span(struct tw_page_spans *spans, struct tw_export *job,
		     struct tw_page_track *track, const struct tw_span *span,
		     const struct tw_merged *merged, struct tw_error *err)
{
	if (!track->baseline && !tw_trigger_calls_add(&spans->triggers, track->track, span))
		return tw_fail_memory(err);
	tw_ancestry_parent(&spans->open, span);
	struct tw_wait wait = TW_NO_WAIT;
	if (tw_span_has_wait(span) && !merged->spans) {
		const struct tw_track_events *events =
			tw_timeline_events(job->timeline, track->track);
		wait = tw_wait_of(events, span);
		if (!track->baseline && span->function == TW_FUNCTION_OFF_CPU &&
		    !note_wait(spans, events, track->track, span))
			return tw_fail_memory(err);
	}
	uint64_t site;
	if (!find_site(spans, &job->labels, span, wait, &site, err))
		return false;
	add_values(spans, track, span, merged, site);
	return tw_ancestry_push(&spans->open, span, 0, err);
}

bool tw_page_add_spans(struct tw_page_spans *spans, struct tw_export *job,
		       const struct tw_filter *filter, const struct tw_merge_plan *plan,
		       bool baseline, struct tw_error *err)
{
	tw_cleanup(tw_merging_close) struct tw_merging_cursor cursor =
		tw_merging_open(job->timeline, filter, job->pruning, plan, err);
	struct tw_span_cursor *source = &cursor.pruned.spans;
	while (tw_spans_next_track(source)) {
		struct tw_page_track track = { source->track, .baseline = baseline };
		spans->open.len = 0;
		for (const struct tw_span *span; (span = tw_merging_next(&cursor));)
			if (!add_span(spans, job, &track, span, &cursor.merged, err))
				return false;
		track.traced_from = TW_MIN(source->totals.first, track.start);
		track.traced_until = TW_MAX(source->totals.last, track.end);
		if (track.spans && !tw_vec_push(&spans->tracks, track))
			return tw_fail_memory(err);
	}
	return !source->failed;
}

void tw_page_spans_free(struct tw_page_spans *spans)
{
	for (size_t i = 0; i < TW_COLUMNS; i++)
		tw_buffer_free(&spans->columns[i]);
	tw_vec_free(&spans->sites);
	tw_vec_free(&spans->tracks);
	tw_vec_free(&spans->triggers.list);
	tw_vec_free(&spans->waits.list);
	tw_map_free(&spans->wait_numbers);
	tw_map_free(&spans->site_numbers);
	tw_map_free(&spans->address_numbers);
	tw_map_free(&spans->image_numbers);
	tw_vec_free(&spans->open);
}
