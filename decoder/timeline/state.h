/* state.h: what timeline.c and choice.c share. */
#pragma once

#include "decoder/spans/reader.h"
#include "decoder/timeline/timeline.h"

struct tw_seen_track {
	struct tw_totals totals;
	bool seen;
};

struct tw_timeline {
	const struct tw_recording *recording;
	FILE *notes;
	struct tw_functions *functions;
	struct tw_flow *flow; // null for a source without branches
	struct tw_reader *reader;
	TW_VEC(tw_time) snapshot_starts;
	TW_VEC(struct tw_seen_track) tracks_seen;
	struct tw_totals seen;
	tw_time seen_length;              // of those tracks, end to end
	const struct tw_builder *builder; // of the innermost walk
};

// Whether the snapshot was taken for a call that ran on this track.
bool tw_track_has_trigger(const struct tw_timeline *timeline, const struct tw_track *track);
