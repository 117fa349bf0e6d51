/* perfetto_packets.h: the packets of a Perfetto trace, with field numbers from its protos.
 *
 * The whole trace is one packet sequence. A slice is two packets of a few bytes: its names are
 * interned, its track is the sequence's default, and its time is a delta from the last slice
 * packet. */
#pragma once

#include "output/export/labels.h"
#include "output/export/protobuf.h"

enum { TW_TRACE_PACKET = 1, TW_SEQUENCE_ID = 1 };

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
	TW_ANNOTATION_TEXT = 6,
	TW_ANNOTATION_POINTER = 7,
	TW_ANNOTATION_NAME = 10,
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

// The encoded fields that are the same in every begin event of one function.
struct tw_begin_fields {
	uint8_t bytes[23];
	uint8_t len; // 0: the function is not interned yet
};

void tw_perfetto_start(struct tw_buffer *out);
// Sets the default track for the slices that follow, and resets their incremental clock to 0.
void tw_perfetto_use_track(struct tw_buffer *out, uint64_t track);

// Track descriptors. The caller numbers tracks from 1. Names may be untrusted.
void tw_perfetto_process(struct tw_buffer *out, uint64_t track, int32_t pid, const char *name);
void tw_perfetto_thread(struct tw_buffer *out, uint64_t track, const struct tw_thread *thread);
void tw_perfetto_track(struct tw_buffer *out, uint64_t track, uint64_t parent, const char *name,
		       bool counter);

// These intern a function's text under its label's id, and a set of public flags under its value.
struct tw_begin_fields tw_perfetto_function(struct tw_buffer *out, const struct tw_label *label);
void tw_perfetto_flags(struct tw_buffer *out, uint32_t flags);

// These three carry absolute times, so they may come in any order.
void tw_perfetto_marker(struct tw_buffer *out, uint64_t track, const struct tw_marker *marker,
			const char *name);
void tw_perfetto_sample(struct tw_buffer *out, uint64_t track,
			const struct tw_placed_sample *placed, const char *name);
void tw_perfetto_counter(struct tw_buffer *out, uint64_t track, tw_time time, double value);
