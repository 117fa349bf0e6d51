/* track.h: one thread's trace, decoded into a summary as it arrives.
 *
 * A track lasts until its thread exits or leaves a region. */
#pragma once

#include "decoder/functions.h"
#include "decoder/live/function.h"
#include "decoder/spans/accumulator.h"
#include "decoder/spans/builder.h"
#include "recording/reader/live.h"

// An implementation puts this first in its own state. It fails through the builder.
struct tw_live_track {
	struct tw_thread thread; // with the switches and holds that its trace has not yet passed
	struct tw_builder builder;
	struct tw_thread_accumulator accumulator;
};

// What the tracks of one kind of source share. An implementation puts this first in its own state.
struct tw_live_decoder {
	struct tw_live_recording *live;
	struct tw_functions *functions;
	struct tw_accumulator *accumulator;

	size_t track_size; // a track starts as that many zeros, and then has its base filled in
	// Takes a TW_LIVE_TRACE, TW_LIVE_EVENTS or TW_LIVE_FLUSH.
	void (*add)(struct tw_live_decoder *decoder, struct tw_live_track *track,
		    const struct tw_live_record *record);
	// Decodes what has been held back, and ends all spans.
	void (*end)(struct tw_live_decoder *decoder, struct tw_live_track *track);
	void (*free_track)(struct tw_live_track *track);
	// Marks the functions that have calls which leave no trace. May be null.
	void (*mark_undercounted)(const struct tw_live_decoder *decoder,
				  tw_live_functions *functions);
	void (*close)(struct tw_live_decoder *decoder);
};

// Each gives a decoder whose first three fields are still to be set, or null if memory runs out.
struct tw_live_decoder *tw_live_probes_open(void);
struct tw_live_decoder *tw_live_branches_open(void);

static inline void tw_live_track_begin(struct tw_live_track *track, const struct tw_track *start)
{
	tw_builder_begin(&track->builder, &(struct tw_time_range){ start, 0, TW_TIME_MAX, 0 },
			 TW_PASS_SUMMARY, (struct tw_trigger_match){ .function = UINT32_MAX });
}
