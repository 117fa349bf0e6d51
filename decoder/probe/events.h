/* events.h: iterates over one track's probe events, in place in the file. */
#pragma once

#include "base/units.h"
#include "base/vec.h"
#include "recording/format/probe.h"

struct tw_event_batch {
	const uint8_t *data; // not aligned
	size_t count;
	uint64_t until; // the TSC at which the ring buffer was read
	bool lost_before;
	uint32_t lasting_sp;
	uint32_t snapshot;
	int32_t tid;
	size_t order; // in the file
};

struct tw_events {
	const struct tw_event_batch *batch, *end;
	size_t next;
};

// Yields a TW_EVENT_LOST before each batch that follows a loss, with the batch's `lasting_sp`.
static inline bool tw_events_next(struct tw_events *events, struct tw_probe_event *out)
{
	while (__builtin_expect(events->next == events->batch->count, false)) {
		if (events->batch + 1 == events->end)
			return false;
		events->batch++;
		events->next = 0;
		if (events->batch->lost_before) {
			*out = (struct tw_probe_event){ .site = TW_EVENT_LOST,
							.sp = events->batch->lasting_sp };
			return true;
		}
	}
	memcpy(out, events->batch->data + events->next++ * sizeof(*out), sizeof(*out));
	return true;
}

// The TSC of the program's first event, or 0.
static inline uint64_t tw_first_event_tsc(struct tw_events events)
{
	for (struct tw_probe_event event; tw_events_next(&events, &event);)
		if (tw_event_from_program(&event))
			return event.tsc;
	return 0;
}

// Whether it stands for the first or last event of a run of calls that the collector left out.
static inline bool tw_event_bounds_thinned(const struct tw_probe_event *event)
{
	return event->site == TW_EVENT_THINNED_BEGIN || event->site == TW_EVENT_THINNED_END;
}
