/* perfetto.c: spans as slices in Perfetto's native format, on a track for each thread. */
#include "analysis/profile/rounding.h"
#include "analysis/timeline/ipc.h"
#include "analysis/timeline/sample_marks.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/events/detail.h"
#include "decoder/timeline/losses.h"
#include "output/export/export.h"
#include "output/export/perfetto_packets.h"

// Perfetto drops a slice nested deeper than 255 (512 in later releases) and then ends the wrong
// ones, so a deeper stack continues in a further track.
#define TRACK_DEPTH 250
// An upper bound on the bytes of a slice's begin or end packet.
#define PACKET_MAX 160
// For functions that run for every span. Once inlined, their field numbers fold into constants.
#define HOT static inline __attribute__((always_inline))

struct perfetto_thread {
	uint64_t process, slices, ipc, samples; // track ids; 0 until their descriptors are written
	uint64_t last_time;                     // of its slices so far, in whole units
};

struct perfetto_writer {
	struct tw_export *job;
	TW_VEC(struct tw_begin_fields) begin_fields; // by function
	bool flags_interned[TW_PUBLIC_FLAGS + 1];
	struct tw_map processes;         // from a pid to its track
	struct perfetto_thread *threads; // indexed like the recording's threads
	uint64_t last_track;             // the highest track id in use

	// The rest is about the tw_track that is being written.
	const struct tw_track *track;
	const struct tw_track_events *events;
	struct perfetto_thread *thread;
	uint64_t time;    // of the last slice packet, in whole units
	tw_ancestry open; // a span's `data` is its slice's track id, or 0 for the default track
	TW_VEC(uint64_t) deep_tracks; // for the depths from TRACK_DEPTH on
	tw_time ipc_until;            // the end of the last sample; 0 once the counter is reset
};

static void free_writer(struct perfetto_writer *writer)
{
	tw_vec_free(&writer->begin_fields);
	tw_map_free(&writer->processes);
	free(writer->threads);
	tw_vec_free(&writer->open);
	tw_vec_free(&writer->deep_tracks);
}

// Adds a further track for the current thread, named after it, and returns its id.
static uint64_t add_thread_track(struct perfetto_writer *writer, const char *what, size_t number,
				 bool counter)
{
	const struct tw_thread *thread = writer->track->thread;
	tw_cleanup(tw_buffer_free) struct tw_buffer name = { 0 };
	tw_buffer_format(&name, "%s %d: %s", thread->name, thread->tid, what);
	if (number)
		tw_buffer_format(&name, " %zu", number);
	writer->job->out.failed |= name.failed;
	tw_perfetto_track(&writer->job->out, ++writer->last_track, writer->thread->process,
			  name.failed ? "" : (const char *)name.data, counter);
	return writer->last_track;
}

// Perfetto shows all times as nanoseconds. The warning goes in the process's name, which is always
// on screen.
static uint64_t describe_process(struct perfetto_writer *writer, const struct tw_thread *thread)
{
	const struct tw_timeline *timeline = writer->job->timeline;
	bool real = tw_timeline_unit(timeline) == TW_UNIT_NS;
	char name[256];
	snprintf(name, sizeof(name), "%.200s%s", tw_process_name(timeline, thread),
		 real ? "" : " (1 ns here is 1 instruction)");
	uint64_t process = ++writer->last_track;
	tw_perfetto_process(&writer->job->out, process, thread->pid, name);
	snprintf(name, sizeof(name), "triggers and gaps (%s)", tw_show_clock(timeline, true).text);
	tw_perfetto_track(&writer->job->out, ++writer->last_track, process, name, false);
	return process;
}

static bool begin_track(struct perfetto_writer *writer, const struct tw_track *source,
			tw_time first, struct tw_error *err)
{
	const struct tw_thread *thread = source->thread;
	const struct tw_recording *recording = tw_timeline_recording(writer->job->timeline);
	writer->track = source;
	writer->events = tw_timeline_events(writer->job->timeline, source);
	writer->thread = &writer->threads[thread - recording->threads.items];
	writer->time = 0;
	writer->deep_tracks.len = 0;
	if (!writer->thread->slices) {
		uint64_t *process = tw_map_insert(&writer->processes, tw_viewer_id(thread->pid));
		if (!process)
			return tw_fail_memory(err);
		if (!*process)
			*process = describe_process(writer, thread);
		writer->thread->process = *process;
		writer->thread->slices = ++writer->last_track;
		tw_perfetto_thread(&writer->job->out, writer->thread->slices, thread);
	}
	// Slices of two snapshots that overlap in time would not nest on one track.
	uint64_t track = writer->thread->slices;
	if (tw_whole_units(first) < writer->thread->last_time)
		track = add_thread_track(writer, "snapshot", writer->track->snapshot + 1, false);
	tw_perfetto_use_track(&writer->job->out, track);
	return true;
}

// A process's marker track has the id after its own.
static void add_marker(struct perfetto_writer *writer, const struct tw_marker *marker)
{
	tw_perfetto_marker(&writer->job->out, writer->thread->process + 1, marker,
			   tw_show_marker(writer->job->timeline, marker).text);
}

// The slow path: writes the interned data, marker and track descriptor that a slice needs first.
static bool prepare_slice(struct perfetto_writer *writer, const struct tw_span *span,
			  uint64_t *track, struct tw_error *err)
{
	const struct tw_label *label = tw_label_of(&writer->job->labels, span->function);
	if (!label || !tw_vec_fill(&writer->begin_fields, (size_t)span->function + 1))
		return tw_fail_memory(err);
	struct tw_begin_fields *fields = &writer->begin_fields.items[span->function];
	if (!fields->len)
		*fields = tw_perfetto_function(&writer->job->out, label);

	uint32_t flags = span->flags & TW_PUBLIC_FLAGS;
	if (flags && !writer->flags_interned[flags])
		tw_perfetto_flags(&writer->job->out, flags);
	writer->flags_interned[flags] = true;

	struct tw_marker marker;
	if (tw_span_marker(writer->track, span, &marker))
		add_marker(writer, &marker);

	size_t level = writer->open.len / TRACK_DEPTH;
	if (level > writer->deep_tracks.len &&
	    !tw_vec_push(&writer->deep_tracks,
			 add_thread_track(writer, "from depth", level * TRACK_DEPTH, false)))
		return tw_fail_memory(err);
	*track = level ? writer->deep_tracks.items[level - 1] : 0;
	return true;
}

static inline bool is_prepared(const struct perfetto_writer *writer, const struct tw_span *span)
{
	return span->function < writer->begin_fields.len &&
	       writer->begin_fields.items[span->function].len &&
	       writer->flags_interned[span->flags & TW_PUBLIC_FLAGS] && !tw_span_has_marker(span) &&
	       writer->open.len < TRACK_DEPTH;
}

// A TrackEvent that is being written straight into the output buffer.
struct perfetto_event {
	uint8_t *packet, *start, *end;
};

HOT bool open_event(struct perfetto_writer *writer, tw_time time, uint64_t track,
		    struct perfetto_event *event)
{
	struct tw_buffer *out = &writer->job->out;
	if (out->cap - out->len < PACKET_MAX && !tw_buffer_room(out, PACKET_MAX))
		return false;
	uint64_t whole = tw_whole_units(time), delta = whole - writer->time;
	writer->time = whole;
	event->packet = tw_put_open(out->data + out->len, TW_TRACE_PACKET);
	uint8_t *at = tw_put_field(event->packet, TW_PACKET_TIMESTAMP, delta);
	at = tw_put_field(at, TW_PACKET_SEQUENCE, TW_SEQUENCE_ID);
	event->start = tw_put_open(at, TW_PACKET_EVENT);
	event->end = track ? tw_put_field(event->start, TW_EVENT_TRACK, track) : event->start;
	return true;
}

HOT void close_event(struct perfetto_writer *writer, const struct perfetto_event *event)
{
	tw_put_close(event->start, event->end);
	tw_put_close(event->packet, event->end);
	writer->job->out.len = (size_t)(event->end - writer->job->out.data);
}

HOT uint8_t *put_annotation(uint8_t *at, enum tw_annotation name, enum tw_annotation_field field,
			    uint64_t value)
{
	uint8_t *start = tw_put_open(at, TW_EVENT_ANNOTATION);
	at = tw_put_field(start, TW_ANNOTATION_NAME_ID, name);
	return tw_put_close(start, tw_put_field(at, field, value));
}

static uint8_t *put_text(uint8_t *at, enum tw_annotation_field field, const char *text)
{
	uint8_t *start = tw_put_open(at, field);
	return tw_put_close(start, mempcpy(start, text, strlen(text)));
}

static uint8_t *put_detail(uint8_t *at, const struct tw_track_events *events,
			   const struct tw_span *span)
{
	struct tw_syscall_name detail = tw_show_wait(tw_wait_of(events, span));
	if (!*detail.text)
		return at;
	uint8_t *start = tw_put_open(at, TW_EVENT_ANNOTATION);
	at = put_text(start, TW_ANNOTATION_NAME, "detail");
	return tw_put_close(start, put_text(at, TW_ANNOTATION_TEXT, detail.text));
}

HOT void begin_slice(struct perfetto_writer *writer, const struct tw_span *span, uint64_t track)
{
	struct perfetto_event event;
	if (!open_event(writer, span->start, track, &event))
		return;
	const struct tw_begin_fields *fields = &writer->begin_fields.items[span->function];
	memcpy(event.end, fields, sizeof(*fields));
	event.end += fields->len;
	if (span->duration_min != span->duration_max) {
		// Bounds are rounded outwards, so that they still hold.
		uint64_t min = (uint64_t)span->duration_min / TW_TIME_SCALE;
		uint64_t max = ((uint64_t)span->duration_max + TW_TIME_SCALE - 1) / TW_TIME_SCALE;
		event.end =
			put_annotation(event.end, TW_ARG_DURATION_MIN, TW_ANNOTATION_NUMBER, min);
		event.end =
			put_annotation(event.end, TW_ARG_DURATION_MAX, TW_ANNOTATION_NUMBER, max);
	}
	if (span->flags & TW_PUBLIC_FLAGS)
		event.end = put_annotation(event.end, TW_ARG_FLAGS, TW_ANNOTATION_TEXT_ID,
					   span->flags & TW_PUBLIC_FLAGS);
	if (tw_span_has_wait(span))
		event.end = put_detail(event.end, writer->events, span);
	close_event(writer, &event);
}

// Ends the open slices that do not contain `next`: all of them, if it is null.
HOT void end_slices(struct perfetto_writer *writer, const struct tw_span *next)
{
	struct perfetto_event event;
	for (const struct tw_ancestor *left; (left = tw_ancestry_leave(&writer->open, next));) {
		if (!open_event(writer, left->end, left->data, &event))
			continue;
		event.end = tw_put_field(event.end, TW_EVENT_TYPE, TW_EVENT_END);
		close_event(writer, &event);
	}
}

// A counter keeps its value until the next sample, so it is set to 0 where nothing was measured.
static void end_ipc(struct perfetto_writer *writer)
{
	if (writer->ipc_until)
		tw_perfetto_counter(&writer->job->out, writer->thread->ipc, writer->ipc_until, 0);
	writer->ipc_until = 0;
}

static void add_ipc(struct perfetto_writer *writer, const struct tw_ipc_sample *sample)
{
	if (!writer->thread->ipc)
		writer->thread->ipc = add_thread_track(writer, "instructions per cycle", 0, true);
	if (sample->start != writer->ipc_until)
		end_ipc(writer);
	tw_perfetto_counter(&writer->job->out, writer->thread->ipc, sample->start, sample->ipc);
	writer->ipc_until = sample->end;
}

static bool add_samples(struct perfetto_writer *writer, const struct tw_span *span,
			struct tw_error *err)
{
	struct tw_sample_marks marks = tw_sample_marks_in(writer->events, span);
	for (const struct tw_placed_sample *placed; (placed = tw_sample_marks_next(&marks));) {
		if (!writer->thread->samples)
			writer->thread->samples = add_thread_track(writer, "samples", 0, false);
		tw_perfetto_sample(&writer->job->out, writer->thread->samples, placed,
				   tw_sample_name(writer->job->timeline, placed->sample));
		if (!tw_export_flush_if_full(writer->job, err))
			return false;
	}
	return true;
}

static bool add_track(struct perfetto_writer *writer, struct tw_pruned_cursor *cursor,
		      struct tw_error *err)
{
	const struct tw_span *span = tw_pruned_next(cursor);
	if (!span)
		return true;
	if (!begin_track(writer, cursor->spans.track, span->start, err))
		return false;
	// Pruning may drop kernel spans, whose time would then look like slow user code.
	bool with_ipc = !tw_prunes(cursor->pruning);
	struct tw_ipc_window window = { 0 };
	struct tw_ipc_sample sample = { 0 };
	for (; span; span = tw_pruned_next(cursor)) {
		end_slices(writer, span);
		uint64_t track = 0;
		if (!is_prepared(writer, span) && !prepare_slice(writer, span, &track, err))
			return false;
		begin_slice(writer, span, track);
		if (!writer->open.len && !add_samples(writer, span, err))
			return false;

		if (!writer->open.len)
			window = (struct tw_ipc_window){ 0 };
		double cycles_per_ns = cursor->spans.cycles_per_ns;
		if (with_ipc && cycles_per_ns > 0 &&
		    tw_ipc_add(&window, span, cycles_per_ns, &sample))
			add_ipc(writer, &sample);
		if (!tw_ancestry_push(&writer->open, span, track, err) ||
		    !tw_export_flush_if_full(writer->job, err))
			return false;
	}
	end_slices(writer, NULL);
	end_ipc(writer);
	writer->thread->last_time = TW_MAX(writer->thread->last_time, writer->time);
	struct tw_marker marker;
	if (tw_crash_marker(writer->job->timeline, writer->job->filter, &cursor->spans, &marker))
		add_marker(writer, &marker);
	return true;
}

bool tw_export_perfetto(struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(free_writer) struct perfetto_writer writer = {
		.job = job,
		.threads = calloc(tw_timeline_recording(job->timeline)->threads.len + 1,
				  sizeof(struct perfetto_thread)),
	};
	if (!writer.threads)
		return tw_fail_memory(err);
	tw_perfetto_start(&job->out);
	tw_cleanup(tw_pruned_close) struct tw_pruned_cursor cursor =
		tw_pruned_open(job->timeline, job->filter, job->pruning, err);
	while (tw_spans_next_track(&cursor.spans))
		if (!add_track(&writer, &cursor, err))
			return false;
	unsigned losses;
	tw_cleanup(tw_buffer_free) struct tw_buffer partial = { 0 };
	if (cursor.spans.failed || !tw_export_losses(job, &losses, &partial, err))
		return false;
	// A gap has its own marker. For any other loss, one marker goes where the trace ends.
	if (losses & ~TW_LOSS_GAP && writer.thread)
		tw_perfetto_marker(&job->out, writer.thread->process + 1,
				   &(struct tw_marker){ writer.track,
							(tw_time)writer.time * TW_TIME_SCALE,
							TW_GAP_LOST },
				   (const char *)partial.data);
	return true;
}
