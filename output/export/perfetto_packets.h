/* perfetto_packets.h: the packets of a Perfetto trace, with field numbers from its protos.
 *
 * The whole trace is one sequence. A slice is two packets of a few bytes: its names are interned,
 * its track is the sequence's default, and its time is the step from the slice packet before. */
#pragma once

#include "output/export/labels.h"
#include "output/export/markers.h"
#include "output/export/protobuf.h"

enum { TW_TRACE_PACKET = 1, TW_THE_SEQUENCE = 1 };

enum tw_packet_field {
	TW_PACKET_CLOCK_SNAPSHOT = 6,
	TW_PACKET_TIMESTAMP = 8,
	TW_PACKET_SEQUENCE = 10,
	TW_PACKET_EVENT = 11,
	TW_PACKET_INTERNED = 12,
	TW_PACKET_SEQUENCE_FLAGS = 13,
	TW_PACKET_CLOCK = 58,
	TW_PACKET_DEFAULTS = 59,
	TW_PACKET_TRACK = 60,
};

enum tw_event_field {
	TW_EVENT_CATEGORY_ID = 3,
	TW_EVENT_ANNOTATION = 4,
	TW_EVENT_TYPE = 9,
	TW_EVENT_NAME_ID = 10,
	TW_EVENT_TRACK = 11,
	TW_EVENT_CATEGORY = 22,
	TW_EVENT_NAME = 23,
	TW_EVENT_SOURCE_ID = 34,
	TW_EVENT_COUNTER = 44,
};

enum tw_event_type { TW_EVENT_BEGIN = 1, TW_EVENT_END, TW_EVENT_INSTANT, TW_EVENT_COUNT };

enum tw_annotation_field {
	TW_ANNOTATION_NAME_ID = 1,
	TW_ANNOTATION_NUMBER = 3,
	TW_ANNOTATION_TEXT_ID = 17,
};

// The interned names of annotations.
enum tw_annotation {
	TW_ARG_DURATION_MIN = 1,
	TW_ARG_DURATION_MAX,
	TW_ARG_FLAGS,
	TW_ARG_SNAPSHOT,
	TW_ARG_TID,
};

// The fields that a function gives to each event that begins a call of it.
struct tw_event_head {
	uint8_t bytes[23];
	uint8_t len; // 0: the function is not interned yet
};

void tw_perfetto_start(struct tw_buffer *out);
// Makes a track that of the slices that follow, and sets their clock back to 0.
void tw_perfetto_use_track(struct tw_buffer *out, uint64_t track);

// Tracks are numbered from 1 by the caller. Names may be untrusted.
void tw_perfetto_process(struct tw_buffer *out, uint64_t track, int32_t pid, const char *name);
void tw_perfetto_thread(struct tw_buffer *out, uint64_t track, const struct tw_thread *thread);
void tw_perfetto_track(struct tw_buffer *out, uint64_t track, uint64_t parent, const char *name,
		       bool counter);

struct tw_event_head tw_perfetto_function(struct tw_buffer *out, uint32_t id,
					  const struct tw_label *label);
// A set of public flags is its own id.
void tw_perfetto_flags(struct tw_buffer *out, uint32_t flags);

// These two carry whole times, so they may come in any order.
void tw_perfetto_marker(struct tw_buffer *out, uint64_t track, const struct tw_marker *marker,
			const struct tw_track *about);
void tw_perfetto_count(struct tw_buffer *out, uint64_t track, tw_time time, double value);
