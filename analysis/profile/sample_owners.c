#include "analysis/profile/sample_owners.h"

void tw_sample_owners_begin(struct tw_sample_owners *owners, const struct tw_track_events *events,
			    const struct tw_track *track, bool parents_first)
{
	owners->events = events;
	owners->parents_first = parents_first;
	owners->event = owners->next = 0;
	for (uint32_t event = 0; event < TW_MAX_SAMPLED; event++) {
		owners->owners[event].len = 0;
		owners->first[event] = tw_first_sample_from(&events->samples[event], track->start);
	}
}

bool tw_sample_owners_claim(struct tw_sample_owners *owners, const struct tw_span *span,
			    const struct tw_event_counts *counts, uint32_t owner)
{
	for (uint32_t event = 0; event < owners->events->sampled; event++) {
		size_t first =
			counts->samples[event]
				? tw_first_sample_from(&owners->events->samples[event], span->start)
				: 0;
		if (!counts->samples[event] || first < owners->first[event])
			continue;
		size_t at = first - owners->first[event], end = at + counts->samples[event];
		if (!tw_vec_fill(&owners->owners[event], end))
			return false;
		for (uint32_t *known = owners->owners[event].items; at < end; at++)
			known[at] = owners->parents_first || !known[at] ? owner + 1 : known[at];
	}
	return true;
}

const struct tw_placed_sample *tw_sample_owners_next(struct tw_sample_owners *owners,
						     uint32_t *owner)
{
	for (; owners->event < TW_MAX_SAMPLED; owners->event++, owners->next = 0) {
		uint32_t event = owners->event;
		while (owners->next < owners->owners[event].len) {
			size_t at = owners->next++;
			if (!owners->owners[event].items[at])
				continue;
			*owner = owners->owners[event].items[at] - 1;
			return &owners->events->samples[event].items[owners->first[event] + at];
		}
	}
	return NULL;
}

void tw_sample_owners_free(struct tw_sample_owners *owners)
{
	for (uint32_t event = 0; event < TW_MAX_SAMPLED; event++)
		tw_vec_free(&owners->owners[event]);
}
