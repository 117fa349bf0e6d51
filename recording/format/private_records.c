#include "recording/format/private_records.h"

// Two such texts and the rest of the setup must fit in one record.
#define MAX_TEXT 16384

static void encode_text(struct tw_buffer *out, const char *text)
{
	if (text)
		tw_buffer_add(out, text, strnlen(text, MAX_TEXT));
	tw_buffer_le(out, 0, 1);
}

static const char *decode_text(struct tw_cursor *in)
{
	const char *text = tw_cursor_string(in);
	return *text ? text : NULL;
}

// The PT configuration is left to perf's attr and AUXTRACE_INFO. The CPU model is repeated here,
// because perf has it in a feature section at the end of the file, which a killed recorder never
// writes.
void tw_setup_encode(struct tw_buffer *out, const struct tw_setup *setup)
{
	tw_buffer_le(out, setup->source, 2);
	tw_buffer_le(out, setup->conv.shift, 2);
	tw_buffer_le(out, setup->conv.mult, 4);
	tw_buffer_le(out, setup->conv.zero, 8);
	tw_buffer_le(out, setup->buffer_bytes, 8);
	tw_buffer_le(out, setup->pt.family, 2);
	tw_buffer_le(out, setup->pt.model, 1);
	tw_buffer_le(out, setup->pt.stepping, 1);
	encode_text(out, setup->command);
	encode_text(out, setup->trigger);
}

struct tw_setup tw_setup_decode(struct tw_cursor *in)
{
	struct tw_setup setup = { 0 };
	setup.source = tw_cursor_le(in, 2);
	setup.conv.shift = tw_cursor_le(in, 2);
	setup.conv.mult = tw_cursor_le(in, 4);
	setup.conv.zero = tw_cursor_le(in, 8);
	setup.buffer_bytes = tw_cursor_le(in, 8);
	setup.pt.family = tw_cursor_le(in, 2);
	setup.pt.model = tw_cursor_le(in, 1);
	setup.pt.stepping = tw_cursor_le(in, 1);
	setup.command = decode_text(in);
	setup.trigger = decode_text(in);
	return setup;
}

void tw_snapshot_encode(struct tw_buffer *out, const struct tw_snapshot *snapshot)
{
	tw_buffer_le(out, snapshot->reason, 4);
	tw_buffer_le(out, snapshot->has_args, 4);
	tw_buffer_le(out, snapshot->wall_ns, 8);
	tw_buffer_le(out, snapshot->address, 8);
	tw_buffer_le(out, snapshot->duration, 8);
	tw_buffer_add(out, snapshot->args, sizeof(snapshot->args));
	tw_buffer_le(out, snapshot->ret, 8);
	tw_buffer_le(out, snapshot->has_all_args, 4);
	tw_buffer_le(out, snapshot->has_ret, 4);
	encode_text(out, snapshot->captured);
}

struct tw_snapshot tw_snapshot_decode(struct tw_cursor *in)
{
	struct tw_snapshot snapshot = { 0 };
	uint64_t reason = tw_cursor_le(in, 4);
	snapshot.reason = reason <= TW_REASON_FULL ? reason : TW_REASON_UNKNOWN;
	snapshot.has_args = tw_cursor_le(in, 4);
	snapshot.wall_ns = tw_cursor_le(in, 8);
	snapshot.address = tw_cursor_le(in, 8);
	snapshot.duration = tw_cursor_le(in, 8);
	// 0.1.0 ends the record after two arguments.
	for (size_t i = 0; i < TW_CALL_ARGS; i++) {
		if (i == 2 && !tw_cursor_left(in))
			return snapshot;
		snapshot.args[i] = tw_cursor_le(in, 8);
	}
	snapshot.ret = tw_cursor_le(in, 8);
	snapshot.has_all_args = tw_cursor_le(in, 4);
	snapshot.has_ret = tw_cursor_le(in, 4);
	snapshot.captured = decode_text(in);
	return snapshot;
}

void tw_omission_encode(struct tw_buffer *out, const struct tw_omission *omission)
{
	tw_buffer_le(out, omission->kind, 4);
	tw_buffer_le(out, omission->cause, 4);
	tw_buffer_le(out, omission->count, 8);
}

struct tw_omission tw_omission_decode(struct tw_cursor *in)
{
	uint64_t kind = tw_cursor_le(in, 4);
	uint64_t cause = tw_cursor_le(in, 4);
	return (struct tw_omission){ .kind = kind < TW_OMITTED_KINDS ? kind : TW_OMITTED_UNKNOWN,
				     .cause = cause < TW_CAUSES ? cause : TW_CAUSE_UNKNOWN,
				     .count = tw_cursor_le(in, 8) };
}

// perf's attrs say most of this too, but the names of events are in a feature section.
void tw_sampling_encode(struct tw_buffer *out, const struct tw_sampling *sampling)
{
	tw_buffer_le(out, sampling->tracepoints, 4);
	tw_buffer_le(out, sampling->count, 4);
	for (uint32_t i = 0; i < sampling->count; i++) {
		tw_buffer_le(out, sampling->events[i].type, 4);
		tw_buffer_le(out, sampling->events[i].config, 8);
		tw_buffer_le(out, sampling->events[i].period, 4);
		encode_text(out, sampling->events[i].name);
	}
}

struct tw_sampling tw_sampling_decode(struct tw_cursor *in)
{
	struct tw_sampling sampling = { .tracepoints = tw_cursor_le(in, 4) };
	uint64_t count = tw_cursor_le(in, 4);
	while (sampling.count < count && sampling.count < TW_MAX_SAMPLED) {
		struct tw_sampled_event *event = &sampling.events[sampling.count++];
		event->type = tw_cursor_le(in, 4);
		event->config = tw_cursor_le(in, 8);
		event->period = tw_cursor_le(in, 4);
		snprintf(event->name, sizeof(event->name), "%s", tw_cursor_string(in));
	}
	return in->overrun ? (struct tw_sampling){ 0 } : sampling;
}
