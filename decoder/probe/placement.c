#include "decoder/probe/placement.h"

#include "base/sort.h"

// How far a context switch may seem to cross an event, since the two come from different clocks.
#define CLOCKS_AGREE_WITHIN (2000LL * TW_TIME_SCALE)

static void find_next(struct tw_placement *placement)
{
	const struct tw_track_events *measured = placement->measured;
	tw_time next = TW_TIME_MAX;
	if (placement->interval < measured->intervals.len)
		next = measured->intervals.items[placement->interval].start;
	if (placement->edge < measured->unsampled.len)
		next = TW_MIN(next, measured->unsampled.items[placement->edge]);
	for (uint32_t event = 0; event < measured->sampled; event++)
		if (placement->samples[event] < measured->samples[event].len)
			next = TW_MIN(
				next,
				measured->samples[event].items[placement->samples[event]].time);
	placement->next = next;
}

struct tw_placement tw_placement_begin(const struct tw_track_events *measured,
				       const struct tw_probe_clock *start,
				       struct tw_track_events *placed)
{
	struct tw_placement placement = {
		measured,
		placed,
		.interval = tw_first_interval_after(measured, start->raw),
		.edge = tw_vec_count_up_to(&measured->unsampled, start->raw),
	};
	*placed = (struct tw_track_events){ .sampled = measured->sampled,
					    .knows_off_cpu = measured->knows_off_cpu };
	placement.failed = placement.edge % 2 && !tw_vec_push(&placed->unsampled, start->time);
	for (uint32_t event = 0; event < measured->sampled; event++)
		placement.samples[event] =
			tw_first_sample_from(&measured->samples[event], start->raw);
	find_next(&placement);
	return placement;
}

static tw_time place(const struct tw_probe_clock *before, const struct tw_probe_clock *after,
		     tw_time raw)
{
	return before->time + TW_MIN(tw_probe_clock_since(before, raw), after->time - before->time);
}

// An interval that an event falls into has lost its true end, and is left out.
static void place_intervals(struct tw_placement *placement, const struct tw_probe_clock *before,
			    const struct tw_probe_clock *after, bool in_gap, bool is_last)
{
	const struct tw_track_events *measured = placement->measured;
	for (; placement->interval < measured->intervals.len; placement->interval++) {
		struct tw_interval interval = measured->intervals.items[placement->interval];
		if (interval.start >= after->raw)
			return;
		if (interval.start + CLOCKS_AGREE_WITHIN < before->raw)
			continue;
		// If most of it comes after the event, it belongs there.
		if (!is_last && interval.start + CLOCKS_AGREE_WITHIN > after->raw &&
		    interval.end - after->raw > after->raw - interval.start)
			return;
		if (!is_last && interval.end - CLOCKS_AGREE_WITHIN > after->raw)
			continue;
		interval.in_gap = in_gap;
		interval.cut = is_last && interval.end > after->raw;
		interval.start = place(before, after, interval.start);
		interval.end = place(before, after, interval.end);
		if (interval.end > interval.start)
			placement->failed |= !tw_track_events_add(placement->placed, interval);
	}
}

void tw_placement_step(struct tw_placement *placement, const struct tw_probe_clock *before,
		       const struct tw_probe_clock *after, bool in_gap, bool is_last)
{
	const struct tw_track_events *measured = placement->measured;
	struct tw_track_events *placed = placement->placed;
	place_intervals(placement, before, after, in_gap, is_last);
	// The later event's own time belongs to the span that it begins.
	tw_time latest = TW_MAX(after->time - 1, before->time);
	for (uint32_t event = 0; event < measured->sampled; event++) {
		const tw_placed_samples *samples = &measured->samples[event];
		size_t *at = &placement->samples[event];
		for (; *at < samples->len && samples->items[*at].time < after->raw; ++*at) {
			struct tw_placed_sample sample = samples->items[*at];
			sample.time = TW_MIN(place(before, after, sample.time), latest);
			placement->failed |= !tw_vec_push(&placed->samples[event], sample);
		}
	}
	for (size_t *at = &placement->edge;
	     *at < measured->unsampled.len && measured->unsampled.items[*at] < after->raw; ++*at)
		placement->failed |= !tw_vec_push(
			&placed->unsampled, place(before, after, measured->unsampled.items[*at]));
	find_next(placement);
}

void tw_placement_end(struct tw_placement *placement, tw_time shift)
{
	struct tw_track_events *placed = placement->placed;
	tw_vec_each(interval, &placed->intervals) {
		interval->start += shift;
		interval->end += shift;
	}
	for (uint32_t event = 0; event < placed->sampled; event++)
		tw_vec_each(sample, &placed->samples[event])
			sample->time += shift;
	tw_vec_each(edge, &placed->unsampled)
		*edge += shift;
}
