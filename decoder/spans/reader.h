/* reader.h: what the timeline needs from a kind of recording: its tracks, and their calls. */
#pragma once

#include "decoder/functions.h"
#include "decoder/pt/flow.h"
#include "decoder/spans/builder.h"

// An implementation puts this first in its own state.
struct tw_reader {
	const struct tw_track *tracks;
	size_t track_count;
	uint64_t origin; // the perf time of tw_time 0
	enum tw_unit unit;

	// Drives the builder through the stretches, and fails if it has failed; it shares `err`. A
	// stretch may come twice, and must then give the very same calls. A sink that the builder
	// feeds may start another walk, so a walk keeps its state to itself.
	bool (*walk)(struct tw_reader *reader, const struct tw_time_range *ranges, size_t count,
		     bool inlined, struct tw_builder *builder, struct tw_error *err);
	// Adds the zones that the recording names to the functions, so that FUNC can be one. May be
	// null.
	bool (*add_zones)(struct tw_reader *reader, struct tw_error *err);
	void (*close)(struct tw_reader *reader);
};

// The recording and the functions must outlive a reader.
bool tw_probe_reader_open(const struct tw_recording *recording,
			  const struct tw_decode_options *options, struct tw_functions *functions,
			  struct tw_reader **out, struct tw_error *err);
// So must the flow.
bool tw_flow_reader_open(const struct tw_recording *recording, struct tw_flow *flow,
			 struct tw_functions *functions, struct tw_reader **out,
			 struct tw_error *err);
