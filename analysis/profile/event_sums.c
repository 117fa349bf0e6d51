#include "analysis/profile/event_sums.h"

#include "decoder/events/detail.h"

void tw_event_sums_end(struct tw_event_sums *sums)
{
	uint32_t group;
	for (const struct tw_placed_sample *placed;
	     (placed = tw_sample_owners_next(&sums->owners, &group));)
		sums->groups.items[group].counts.samples[placed->sample->event]++;
}

void tw_event_sums_next_track(struct tw_event_sums *sums, const struct tw_timeline *timeline,
			      const struct tw_track *track, bool parents_first)
{
	const struct tw_track_events *events = tw_timeline_events(timeline, track);
	tw_event_sums_end(sums);
	sums->track = track;
	sums->finder = (struct tw_event_finder){ .events = events };
	sums->off_cpu_unknown |= !events->knows_off_cpu;
	tw_sample_owners_begin(&sums->owners, events, track, parents_first);
}

// Spans may come before or after those that enclose them.
static bool add_off_cpu(struct tw_event_sum *sum, struct tw_off_cpu_span span)
{
	for (; sum->outermost.len; sum->outermost.len--) {
		const struct tw_off_cpu_span *last = tw_vec_last(&sum->outermost);
		if (last->start <= span.start && span.end <= last->end)
			return true;
		if (last->start < span.start)
			break;
		sum->counts.off_cpu -= last->off_cpu;
	}
	tw_time_add(&sum->counts.off_cpu, span.off_cpu);
	return tw_vec_push(&sum->outermost, span);
}

void tw_event_sums_credit(struct tw_event_sums *sums, const struct tw_span *span,
			  const struct tw_event_counts *counts, uint32_t group)
{
	if (!tw_vec_fill(&sums->groups, (size_t)group + 1)) {
		sums->failed = true;
		return;
	}
	struct tw_event_sum *sum = &sums->groups.items[group];
	if (sum->track != sums->track)
		sum->outermost.len = 0;
	sum->track = sums->track;
	struct tw_off_cpu_span off = { span->start, span->end, counts->off_cpu };
	sums->failed |= off.off_cpu && !add_off_cpu(sum, off);
	if (tw_span_has_wait(span) || span->function == TW_FUNCTION_HELD)
		return;
	sum->counts.partial |= counts->partial;
	sums->failed |= !tw_sample_owners_claim(&sums->owners, span, counts, group);
}

void tw_event_sums_free(struct tw_event_sums *sums)
{
	tw_vec_each(sum, &sums->groups)
		tw_vec_free(&sum->outermost);
	tw_vec_free(&sums->groups);
	tw_sample_owners_free(&sums->owners);
}
