#include "output/export/perfetto_packets.h"

#include "analysis/profile/rounding.h"

enum { INCREMENTAL_STATE_CLEARED = 1 };
// The trace's default clock (BOOTTIME), and the first id that a sequence may give a clock of its
// own.
enum { CLOCK_TRACE = 6, CLOCK_DELTAS = 64 };
enum { SNAPSHOT_CLOCK = 1 };
enum { CLOCK_ID = 1, CLOCK_TIMESTAMP = 2, CLOCK_IS_INCREMENTAL = 3 };
enum { DEFAULTS_EVENT = 11 };
enum {
	TRACK_ID = 1,
	TRACK_NAME = 2,
	TRACK_PROCESS = 3,
	TRACK_THREAD = 4,
	TRACK_PARENT = 5,
	TRACK_COUNTER = 8,
};
enum { TASK_PID = 1, TASK_TID = 2, TASK_THREAD_NAME = 5, TASK_PROCESS_NAME = 6 };
enum {
	INTERNED_CATEGORY = 1,
	INTERNED_NAME = 2,
	INTERNED_ANNOTATION_NAME = 3,
	INTERNED_SOURCE = 4,
	INTERNED_ANNOTATION_TEXT = 29,
};
enum { ENTRY_ID = 1, ENTRY_TEXT = 2, ENTRY_FUNCTION = 3, ENTRY_LINE = 4 };

// A packet, and the one message in it.
struct perfetto_packet {
	struct tw_buffer *out;
	size_t outer, inner;
};

static size_t open_bare_packet(struct tw_buffer *out)
{
	size_t packet = tw_proto_open(out, TW_TRACE_PACKET);
	tw_proto_number(out, TW_PACKET_SEQUENCE, TW_SEQUENCE_ID);
	return packet;
}

static struct perfetto_packet open_packet(struct tw_buffer *out, enum tw_packet_field field)
{
	size_t outer = open_bare_packet(out);
	return (struct perfetto_packet){ out, outer, tw_proto_open(out, field) };
}

static void close_packet(const struct perfetto_packet *packet)
{
	tw_proto_close(packet->out, packet->inner);
	tw_proto_close(packet->out, packet->outer);
}

static void add_untrusted(struct tw_buffer *out, unsigned field, const char *text)
{
	size_t opened = tw_proto_open(out, field);
	tw_add_printable(out, text);
	tw_proto_close(out, opened);
}

static void intern(struct tw_buffer *out, unsigned table, uint64_t id, const char *text)
{
	size_t entry = tw_proto_open(out, table);
	tw_proto_number(out, ENTRY_ID, id);
	tw_proto_text(out, ENTRY_TEXT, text);
	tw_proto_close(out, entry);
}

void tw_perfetto_start(struct tw_buffer *out)
{
	size_t first = open_bare_packet(out);
	tw_proto_number(out, TW_PACKET_SEQUENCE_FLAGS, INCREMENTAL_STATE_CLEARED);
	tw_proto_close(out, first);

	struct perfetto_packet packet = open_packet(out, TW_PACKET_INTERNED);
	intern(out, INTERNED_ANNOTATION_NAME, TW_ARG_DURATION_MIN, "duration_min");
	intern(out, INTERNED_ANNOTATION_NAME, TW_ARG_DURATION_MAX, "duration_max");
	intern(out, INTERNED_ANNOTATION_NAME, TW_ARG_FLAGS, "flags");
	intern(out, INTERNED_ANNOTATION_NAME, TW_ARG_SNAPSHOT, "snapshot");
	intern(out, INTERNED_ANNOTATION_NAME, TW_ARG_TID, "tid");
	close_packet(&packet);
}

static void add_clock(struct tw_buffer *out, unsigned id)
{
	size_t clock = tw_proto_open(out, SNAPSHOT_CLOCK);
	tw_proto_number(out, CLOCK_ID, id);
	tw_proto_number(out, CLOCK_TIMESTAMP, 0);
	tw_proto_number(out, CLOCK_IS_INCREMENTAL, id == CLOCK_DELTAS);
	tw_proto_close(out, clock);
}

void tw_perfetto_use_track(struct tw_buffer *out, uint64_t track)
{
	// Perfetto refuses clock snapshots that go backwards, so all of them are taken at 0.
	struct perfetto_packet packet = open_packet(out, TW_PACKET_CLOCK_SNAPSHOT);
	add_clock(out, CLOCK_TRACE);
	add_clock(out, CLOCK_DELTAS);
	close_packet(&packet);

	packet = open_packet(out, TW_PACKET_DEFAULTS);
	tw_proto_number(out, TW_PACKET_CLOCK, CLOCK_DELTAS);
	size_t event = tw_proto_open(out, DEFAULTS_EVENT);
	tw_proto_number(out, TW_EVENT_TRACK, track);
	tw_proto_close(out, event);
	close_packet(&packet);
}

void tw_perfetto_process(struct tw_buffer *out, uint64_t track, int32_t pid, const char *name)
{
	struct perfetto_packet packet = open_packet(out, TW_PACKET_TRACK);
	tw_proto_number(out, TRACK_ID, track);
	size_t process = tw_proto_open(out, TRACK_PROCESS);
	tw_proto_number(out, TASK_PID, tw_viewer_id(pid));
	add_untrusted(out, TASK_PROCESS_NAME, name);
	tw_proto_close(out, process);
	close_packet(&packet);
}

void tw_perfetto_thread(struct tw_buffer *out, uint64_t track, const struct tw_thread *thread)
{
	struct perfetto_packet packet = open_packet(out, TW_PACKET_TRACK);
	tw_proto_number(out, TRACK_ID, track);
	size_t task = tw_proto_open(out, TRACK_THREAD);
	tw_proto_number(out, TASK_PID, tw_viewer_id(thread->pid));
	tw_proto_number(out, TASK_TID, tw_viewer_id(thread->tid));
	add_untrusted(out, TASK_THREAD_NAME, thread->name);
	tw_proto_close(out, task);
	close_packet(&packet);
}

void tw_perfetto_track(struct tw_buffer *out, uint64_t track, uint64_t parent, const char *name,
		       bool counter)
{
	struct perfetto_packet packet = open_packet(out, TW_PACKET_TRACK);
	tw_proto_number(out, TRACK_ID, track);
	tw_proto_number(out, TRACK_PARENT, parent);
	add_untrusted(out, TRACK_NAME, name);
	if (counter)
		tw_proto_close(out, tw_proto_open(out, TRACK_COUNTER));
	close_packet(&packet);
}

struct tw_begin_fields tw_perfetto_function(struct tw_buffer *out, const struct tw_label *label)
{
	uint32_t id = label->id;
	struct tw_begin_fields fields = { 0 };
	uint8_t *end = tw_put_field(fields.bytes, TW_EVENT_TYPE, TW_EVENT_BEGIN);
	end = tw_put_field(end, TW_EVENT_NAME_ID, id);

	struct perfetto_packet packet = open_packet(out, TW_PACKET_INTERNED);
	intern(out, INTERNED_NAME, id, label->name);
	if (label->function < TW_FUNCTION_FIRST) {
		intern(out, INTERNED_CATEGORY, id, tw_function_kind(label->function));
		end = tw_put_field(end, TW_EVENT_CATEGORY_ID, id);
	} else if (*label->file) {
		size_t source = tw_proto_open(out, INTERNED_SOURCE);
		tw_proto_number(out, ENTRY_ID, id);
		tw_proto_text(out, ENTRY_TEXT, label->file);
		tw_proto_text(out, ENTRY_FUNCTION, label->name);
		tw_proto_number(out, ENTRY_LINE, label->line);
		tw_proto_close(out, source);
		end = tw_put_field(end, TW_EVENT_SOURCE_ID, id);
	}
	close_packet(&packet);
	fields.len = (uint8_t)(end - fields.bytes);
	return fields;
}

void tw_perfetto_flags(struct tw_buffer *out, uint32_t flags)
{
	char text[TW_SPAN_FLAGS_TEXT];
	tw_span_flags_text(flags, "|", text);
	struct perfetto_packet packet = open_packet(out, TW_PACKET_INTERNED);
	intern(out, INTERNED_ANNOTATION_TEXT, flags, text);
	close_packet(&packet);
}

static struct perfetto_packet open_event(struct tw_buffer *out, uint64_t track, tw_time time,
					 enum tw_event_type type)
{
	size_t outer = open_bare_packet(out);
	tw_proto_number(out, TW_PACKET_TIMESTAMP, tw_whole_units(time));
	tw_proto_number(out, TW_PACKET_CLOCK, CLOCK_TRACE);
	size_t inner = tw_proto_open(out, TW_PACKET_EVENT);
	tw_proto_number(out, TW_EVENT_TYPE, type);
	tw_proto_number(out, TW_EVENT_TRACK, track);
	return (struct perfetto_packet){ out, outer, inner };
}

static void annotate(struct tw_buffer *out, enum tw_annotation name, uint64_t value)
{
	size_t annotation = tw_proto_open(out, TW_EVENT_ANNOTATION);
	tw_proto_number(out, TW_ANNOTATION_NAME_ID, name);
	tw_proto_number(out, TW_ANNOTATION_NUMBER, value);
	tw_proto_close(out, annotation);
}

void tw_perfetto_marker(struct tw_buffer *out, uint64_t track, const struct tw_marker *marker,
			const char *name)
{
	struct perfetto_packet packet = open_event(out, track, marker->time, TW_EVENT_INSTANT);
	tw_proto_text(out, TW_EVENT_CATEGORY, tw_marker_category(marker));
	tw_proto_text(out, TW_EVENT_NAME, name);
	annotate(out, TW_ARG_SNAPSHOT, marker->track->snapshot + 1);
	annotate(out, TW_ARG_TID, tw_viewer_id(marker->track->thread->tid));
	close_packet(&packet);
}

static void annotate_address(struct tw_buffer *out, const char *name, uint64_t address)
{
	size_t annotation = tw_proto_open(out, TW_EVENT_ANNOTATION);
	tw_proto_text(out, TW_ANNOTATION_NAME, name);
	tw_proto_number(out, TW_ANNOTATION_POINTER, address);
	tw_proto_close(out, annotation);
}

void tw_perfetto_sample(struct tw_buffer *out, uint64_t track,
			const struct tw_placed_sample *placed, const char *name)
{
	struct perfetto_packet packet = open_event(out, track, placed->time, TW_EVENT_INSTANT);
	tw_proto_text(out, TW_EVENT_CATEGORY, "sample");
	add_untrusted(out, TW_EVENT_NAME, name);
	annotate_address(out, "ip", placed->sample->ip);
	if (placed->sample->address)
		annotate_address(out, "address", placed->sample->address);
	close_packet(&packet);
}

void tw_perfetto_counter(struct tw_buffer *out, uint64_t track, tw_time time, double value)
{
	// These are frequent and short, so they are written in place.
	enum { MAX_BYTES = 64 };
	uint8_t *room = tw_buffer_room(out, MAX_BYTES);
	if (!room)
		return;
	uint8_t *packet = tw_put_open(room, TW_TRACE_PACKET);
	uint8_t *at = tw_put_field(packet, TW_PACKET_SEQUENCE, TW_SEQUENCE_ID);
	at = tw_put_field(at, TW_PACKET_TIMESTAMP, tw_whole_units(time));
	at = tw_put_field(at, TW_PACKET_CLOCK, CLOCK_TRACE);
	uint8_t *event = tw_put_open(at, TW_PACKET_EVENT);
	at = tw_put_field(event, TW_EVENT_TYPE, TW_EVENT_COUNT);
	at = tw_put_field(at, TW_EVENT_TRACK, track);
	at = tw_put_double(at, TW_EVENT_COUNTER, value);
	out->len += tw_put_close(packet, tw_put_close(event, at)) - room;
}
