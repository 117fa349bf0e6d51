/* sample_marks.h: the samples that lie in a span, which a timeline shows as instants. */
#pragma once

#include "decoder/events/track_events.h"
#include "decoder/span.h"

struct tw_sample_marks {
	const struct tw_track_events *events;
	tw_time start, end;
	uint32_t event;
	size_t next;
};

static inline struct tw_sample_marks tw_sample_marks_in(const struct tw_track_events *events,
							const struct tw_span *span)
{
	return (struct tw_sample_marks){ events, span->start, span->end, 0,
					 tw_first_sample_from(events->samples, span->start) };
}

// One event after another, each by time. Null at the end.
static inline const struct tw_placed_sample *tw_sample_marks_next(struct tw_sample_marks *marks)
{
	while (marks->event < marks->events->sampled) {
		const tw_placed_samples *samples = &marks->events->samples[marks->event];
		if (marks->next < samples->len && samples->items[marks->next].time < marks->end)
			return &samples->items[marks->next++];
		if (++marks->event < marks->events->sampled)
			marks->next = tw_first_sample_from(samples + 1, marks->start);
	}
	return NULL;
}
