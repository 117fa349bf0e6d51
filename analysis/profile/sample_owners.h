/* sample_owners.h: gives each sample of a track to the innermost of the spans that claim it. */
#pragma once

#include "decoder/events/track_events.h"
#include "decoder/span.h"

// A zeroed one is empty.
struct tw_sample_owners {
	const struct tw_track_events *events;
	bool parents_first; // the order in which spans come
	// For each event, and each of its samples from `first` on: its owner + 1, or 0.
	TW_VEC(uint32_t) owners[TW_MAX_SAMPLED];
	size_t first[TW_MAX_SAMPLED];
	// Of tw_sample_owners_next.
	uint32_t event;
	size_t next;
};

void tw_sample_owners_begin(struct tw_sample_owners *owners, const struct tw_track_events *events,
			    const struct tw_track *track, bool parents_first);
// `owner` is any number of the caller's. False when memory runs out.
bool tw_sample_owners_claim(struct tw_sample_owners *owners, const struct tw_span *span,
			    const struct tw_event_counts *counts, uint32_t owner);
// After the track's last span: each sample that was claimed, and then null.
const struct tw_placed_sample *tw_sample_owners_next(struct tw_sample_owners *owners,
						     uint32_t *owner);
void tw_sample_owners_free(struct tw_sample_owners *owners);
