/* reader.h: what the timeline needs from a kind of recording: its tracks, and their calls. */
#pragma once

#include "decoder/events/track_events.h"
#include "decoder/spans/builder.h"

// Feeds the events of one track after another to a builder, and fails through that builder.
// Several may be open at once. An implementation puts this first in its own state.
struct tw_feeder {
	// Moves to the next range, or starts the last one over, which gives the very same calls.
	void (*next_track)(struct tw_feeder *feeder, const struct tw_time_range *range);
	// Goes on while tw_builder_wants_more. At the track's end it returns the totals; else null.
	const struct tw_totals *(*feed)(struct tw_feeder *feeder);
	void (*close)(struct tw_feeder *feeder);
};

enum tw_frames { TW_FRAMES_NONE, TW_FRAMES_CALLS, TW_FRAMES_INLINED };

// A function of which some calls leave no event.
struct tw_undercounted {
	uint32_t function;
	bool dropped;    // by --max-overhead; else it is called from code that has no probes
	bool by_pointer; // or rather may be, through a pointer
};

// An implementation puts this first in its own state.
struct tw_reader {
	struct tw_track_list tracks;
	// The ranges are given ahead so that decoding can run ahead. Null on failure.
	struct tw_feeder *(*open_feeder)(struct tw_reader *reader,
					 const struct tw_time_range *ranges, size_t count,
					 enum tw_frames frames, struct tw_builder *builder);
	// Adds the functions that no symbol names, such as zones, so that FUNC can be one of them.
	bool (*add_names)(struct tw_reader *reader, struct tw_error *err);
	void (*close)(struct tw_reader *reader);
	const struct tw_track_events *(*events)(const struct tw_reader *reader,
						const struct tw_track *track);
	// Where a perf time is on a track's clock. Null if all tracks keep perf time.
	tw_time (*place)(const struct tw_reader *reader, const struct tw_track *track,
			 uint64_t time);
	TW_VEC(struct tw_undercounted) undercounted;
};
