/* perfetto.c: spans as slices in Perfetto's native format, on a track for each thread. */
#include "analysis/profile/ancestry.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "output/export/ipc.h"
#include "output/export/perfetto_packets.h"

// Perfetto drops a slice nested deeper than 255 (512 in later releases) and then ends the wrong
// ones, so a deeper stack carries on in a further track.
#define TRACK_DEPTH 250
// More than either packet of a slice can take.
#define PACKET_ROOM 128
// These run for every span. Inlined, their field numbers fold into constant bytes.
#define HOT static inline __attribute__((always_inline))

struct thread_tracks {
	uint64_t process, slices, ipc; // 0 until described
	uint64_t last_time;
};

struct perfetto {
	const struct tw_export *job;
	struct tw_buffer out;
	struct tw_labels labels;
	TW_VEC(struct tw_event_head) heads; // by function
	bool flags_interned[TW_PUBLIC_FLAGS + 1];
	struct tw_map processes;       // pid to its track
	struct thread_tracks *threads; // like the recording's threads
	uint64_t last_track;

	// The rest is about the track being walked.
	const struct tw_track *track;
	struct thread_tracks *thread;
	bool started;
	uint64_t time;    // of the last slice packet, in whole units
	tw_ancestry open; // each mark is the slice's track, or 0 for the default
	TW_VEC(uint64_t) deep_tracks;
	struct tw_ipc_window window;
	tw_time ipc_until; // the end of the last sample; 0: none is showing
};

static void free_perfetto(struct perfetto *writer)
{
	tw_buffer_free(&writer->out);
	tw_labels_free(&writer->labels);
	tw_vec_free(&writer->heads);
	tw_map_free(&writer->processes);
	free(writer->threads);
	tw_vec_free(&writer->open);
	tw_vec_free(&writer->deep_tracks);
}

// Describes a track that belongs with the current thread, and is named after it.
static uint64_t add_side_track(struct perfetto *writer, const char *what, size_t number,
			       bool counter)
{
	const struct tw_thread *thread = writer->track->thread;
	tw_cleanup(tw_buffer_free) struct tw_buffer name = { 0 };
	tw_buffer_format(&name, "%s %d: %s", thread->name, thread->tid, what);
	if (number)
		tw_buffer_format(&name, " %zu", number);
	writer->out.failed |= name.failed;
	tw_perfetto_track(&writer->out, ++writer->last_track, writer->thread->process,
			  name.failed ? "" : (const char *)name.data, counter);
	return writer->last_track;
}

// Perfetto takes every time for nanoseconds, and this name is the one that is always on screen.
static uint64_t describe_process(struct perfetto *writer, const struct tw_thread *thread)
{
	const struct tw_timeline *timeline = writer->job->timeline;
	bool real = tw_timeline_unit(timeline) == TW_UNIT_NS;
	char name[256];
	snprintf(name, sizeof(name), "%.200s%s", tw_process_name(timeline, thread),
		 real ? "" : " (1 ns here is 1 instruction)");
	uint64_t process = ++writer->last_track;
	tw_perfetto_process(&writer->out, process, thread->pid, name);
	snprintf(name, sizeof(name), "triggers and gaps (%s)", tw_show_clock(timeline, true).text);
	tw_perfetto_track(&writer->out, ++writer->last_track, process, name, false);
	return process;
}

static bool describe_thread(struct perfetto *writer, struct tw_error *err)
{
	const struct tw_thread *thread = writer->track->thread;
	uint64_t *process = tw_map_insert(&writer->processes, tw_viewer_id(thread->pid));
	if (!process)
		return tw_fail_memory(err);
	if (!*process)
		*process = describe_process(writer, thread);
	writer->thread->process = *process;
	writer->thread->slices = ++writer->last_track;
	tw_perfetto_thread(&writer->out, writer->thread->slices, thread);
	return true;
}

static bool start_slices(struct perfetto *writer, tw_time first, struct tw_error *err)
{
	if (!writer->thread->slices && !describe_thread(writer, err))
		return false;
	// Slices of two snapshots that overlap in time would not nest on one track.
	uint64_t track = writer->thread->slices;
	if (tw_whole_units(first) < writer->thread->last_time)
		track = add_side_track(writer, "snapshot", writer->track->snapshot + 1, false);
	tw_perfetto_use_track(&writer->out, track);
	writer->started = true;
	return true;
}

// A process's markers are on the track that follows its own.
static void add_marker(struct perfetto *writer, const struct tw_marker *marker)
{
	tw_perfetto_marker(&writer->out, writer->thread->process + 1, marker, writer->track);
}

// Writes whatever has to come before a slice that is not of the common kind.
static bool prepare_slice(struct perfetto *writer, const struct tw_span *span, uint64_t *track,
			  struct tw_error *err)
{
	uint32_t index;
	if (!tw_labels_index(&writer->labels, span->function, &index, err))
		return false;
	if (!tw_vec_fill(&writer->heads, (size_t)span->function + 1))
		return tw_fail_memory(err);
	struct tw_event_head *head = &writer->heads.items[span->function];
	if (!head->len)
		*head = tw_perfetto_function(&writer->out, index + 1,
					     &writer->labels.list.items[index]);

	uint32_t flags = span->flags & TW_PUBLIC_FLAGS;
	if (flags && !writer->flags_interned[flags])
		tw_perfetto_flags(&writer->out, flags);
	writer->flags_interned[flags] = true;

	if (tw_span_is_marked(span)) {
		struct tw_marker marker = tw_span_marker(writer->job, writer->track, span);
		add_marker(writer, &marker);
	}

	size_t level = writer->open.len / TRACK_DEPTH;
	if (level > writer->deep_tracks.len &&
	    !tw_vec_push(&writer->deep_tracks,
			 add_side_track(writer, "from depth", level * TRACK_DEPTH, false)))
		return tw_fail_memory(err);
	*track = level ? writer->deep_tracks.items[level - 1] : 0;
	return true;
}

static inline bool is_common(const struct perfetto *writer, const struct tw_span *span)
{
	return span->function < writer->heads.len && writer->heads.items[span->function].len &&
	       writer->flags_interned[span->flags & TW_PUBLIC_FLAGS] && !tw_span_is_marked(span) &&
	       writer->open.len < TRACK_DEPTH;
}

// An event that is being written in place.
struct event {
	uint8_t *packet, *start, *end;
};

HOT bool open_event(struct perfetto *writer, tw_time time, uint64_t track, struct event *event)
{
	struct tw_buffer *out = &writer->out;
	if (out->cap - out->len < PACKET_ROOM && !tw_buffer_room(out, PACKET_ROOM))
		return false;
	uint64_t whole = tw_whole_units(time), step = whole - writer->time;
	writer->time = whole;
	event->packet = tw_put_open(out->data + out->len, TW_TRACE_PACKET);
	uint8_t *at = tw_put_field(event->packet, TW_PACKET_TIMESTAMP, step);
	at = tw_put_field(at, TW_PACKET_SEQUENCE, TW_THE_SEQUENCE);
	event->start = tw_put_open(at, TW_PACKET_EVENT);
	event->end = track ? tw_put_field(event->start, TW_EVENT_TRACK, track) : event->start;
	return true;
}

HOT void close_event(struct perfetto *writer, const struct event *event)
{
	tw_put_close(event->start, event->end);
	tw_put_close(event->packet, event->end);
	writer->out.len = (size_t)(event->end - writer->out.data);
}

HOT uint8_t *put_annotation(uint8_t *at, enum tw_annotation name, enum tw_annotation_field field,
			    uint64_t value)
{
	uint8_t *start = tw_put_open(at, TW_EVENT_ANNOTATION);
	at = tw_put_field(start, TW_ANNOTATION_NAME_ID, name);
	return tw_put_close(start, tw_put_field(at, field, value));
}

HOT void begin_slice(struct perfetto *writer, const struct tw_span *span, uint64_t track)
{
	struct event event;
	if (!open_event(writer, span->start, track, &event))
		return;
	const struct tw_event_head *head = &writer->heads.items[span->function];
	memcpy(event.end, head, sizeof(*head));
	event.end += head->len;
	if (span->duration_min != span->duration_max) {
		// Bounds are rounded outwards, so that they still hold.
		uint64_t least = (uint64_t)span->duration_min / TW_TIME_SCALE;
		uint64_t most = ((uint64_t)span->duration_max + TW_TIME_SCALE - 1) / TW_TIME_SCALE;
		event.end =
			put_annotation(event.end, TW_ARG_DURATION_MIN, TW_ANNOTATION_NUMBER, least);
		event.end =
			put_annotation(event.end, TW_ARG_DURATION_MAX, TW_ANNOTATION_NUMBER, most);
	}
	if (span->flags & TW_PUBLIC_FLAGS)
		event.end = put_annotation(event.end, TW_ARG_FLAGS, TW_ANNOTATION_TEXT_ID,
					   span->flags & TW_PUBLIC_FLAGS);
	close_event(writer, &event);
}

// Ends the open slices that `next` lies outside: all of them, if it is null.
HOT void end_slices(struct perfetto *writer, const struct tw_span *next)
{
	struct event event;
	for (const struct tw_ancestor *left; (left = tw_ancestry_leave(&writer->open, next));) {
		if (!open_event(writer, left->end, left->data, &event))
			continue;
		event.end = tw_put_field(event.end, TW_EVENT_TYPE, TW_EVENT_END);
		close_event(writer, &event);
	}
}

// A counter keeps its value until the next, so 0 stands for the time that no sample covers.
static void end_ipc(struct perfetto *writer)
{
	if (writer->ipc_until)
		tw_perfetto_count(&writer->out, writer->thread->ipc, writer->ipc_until, 0);
	writer->ipc_until = 0;
}

static void add_ipc(struct perfetto *writer, const struct tw_ipc_sample *sample,
		    double cycles_per_ns)
{
	if (!writer->thread->ipc)
		writer->thread->ipc = add_side_track(writer, "instructions per cycle", 0, true);
	if (sample->start != writer->ipc_until)
		end_ipc(writer);
	tw_perfetto_count(&writer->out, writer->thread->ipc, sample->start,
			  sample->per_ns / cycles_per_ns);
	writer->ipc_until = sample->end;
}

static bool begin_track(void *context, const struct tw_track *track, struct tw_error *err)
{
	(void)err;
	struct perfetto *writer = context;
	const struct tw_recording *recording = tw_timeline_recording(writer->job->timeline);
	writer->track = track;
	writer->thread = &writer->threads[track->thread - recording->threads.items];
	writer->started = false;
	writer->time = 0;
	writer->deep_tracks.len = 0;
	return true;
}

static bool add_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct perfetto *writer = context;
	if (len && !writer->started && !start_slices(writer, spans->start, err))
		return false;
	// A pruned walk may lack the time spent in the kernel, which would pass for slow code.
	double cycles_per_ns = tw_export_prunes(writer->job)
				       ? 0
				       : tw_timeline_cycles_per_ns(writer->job->timeline);
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		end_slices(writer, span);
		uint64_t track = 0;
		if (!is_common(writer, span) && !prepare_slice(writer, span, &track, err))
			return false;
		begin_slice(writer, span, track);

		struct tw_ipc_sample sample = { 0 };
		if (!writer->open.len)
			writer->window.open = false;
		if (cycles_per_ns > 0 && tw_ipc_observe(&writer->window, span, &sample))
			add_ipc(writer, &sample, cycles_per_ns);
		if (!tw_ancestry_push(&writer->open, span, track, err))
			return false;
	}
	return tw_export_spill(writer->job, &writer->out, err);
}

static bool end_track(void *context, const struct tw_track *track, const struct tw_totals *totals,
		      struct tw_error *err)
{
	struct perfetto *writer = context;
	end_slices(writer, NULL);
	end_ipc(writer);
	writer->thread->last_time = TW_MAX(writer->thread->last_time, writer->time);
	struct tw_marker marker;
	if (writer->started && tw_crash_marker(writer->job, track, totals, &marker))
		add_marker(writer, &marker);
	return tw_export_spill(writer->job, &writer->out, err);
}

bool tw_export_perfetto(const struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(free_perfetto) struct perfetto writer = {
		.job = job,
		.labels.functions = tw_timeline_functions(job->timeline),
		.threads = calloc(tw_timeline_recording(job->timeline)->threads.len + 1,
				  sizeof(struct thread_tracks)),
	};
	if (!writer.threads)
		return tw_fail_memory(err);
	tw_perfetto_start(&writer.out);
	struct tw_span_sink sink = { &writer, .begin = begin_track, .spans = add_spans,
				     .end = end_track };
	return tw_export_walk(job, &sink, err) && tw_export_flush(job, &writer.out, err);
}
