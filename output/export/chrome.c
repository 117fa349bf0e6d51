/* chrome.c: spans as events in the JSON format of Chrome's trace viewer.
 *
 * Its times are microseconds, which readers hold in doubles. Written with three decimals, and
 * counted from the time origin rather than from boot, they keep every nanosecond. */
#include "analysis/profile/rounding.h"
#include "analysis/timeline/sample_marks.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/events/detail.h"
#include "output/export/export.h"

#include <inttypes.h>
#include <string.h>

// An upper bound on the bytes of an event, without its name.
#define EVENT_MAX 384

struct chrome_writer {
	struct tw_export *job;
	TW_VEC(struct tw_buffer) names; // by function: its "name" field, or empty until needed
	struct tw_map named_processes, named_threads;
	char ids[48];     // the current track's "pid" and "tid" fields
	tw_ancestry open; // a span's `data` is whether it is an instant event, which has no end
};

static void free_writer(struct chrome_writer *writer)
{
	tw_vec_each(name, &writer->names)
		tw_buffer_free(name);
	tw_vec_free(&writer->names);
	tw_map_free(&writer->named_processes);
	tw_map_free(&writer->named_threads);
	tw_vec_free(&writer->open);
}

static void add_metadata(struct chrome_writer *writer, const char *what, const char *key,
			 const char *text)
{
	tw_buffer_format(&writer->job->out,
			 ",\n{\"ph\":\"M\",%s,\"name\":\"%s\",\"args\":{\"%s\":", writer->ids, what,
			 key);
	tw_add_json(&writer->job->out, text);
	tw_buffer_format(&writer->job->out, "}}");
}

static bool begin_track(struct chrome_writer *writer, const struct tw_track *track,
			struct tw_error *err)
{
	const struct tw_timeline *timeline = writer->job->timeline;
	uint32_t pid = tw_viewer_id(track->thread->pid), tid = tw_viewer_id(track->thread->tid);
	snprintf(writer->ids, sizeof(writer->ids), "\"pid\":%u,\"tid\":%u", pid, tid);
	if (!tw_map_find(&writer->named_processes, pid)) {
		add_metadata(writer, "process_name", "name",
			     tw_process_name(timeline, track->thread));
		add_metadata(writer, "process_labels", "labels",
			     tw_show_clock(timeline, true).text);
	}
	if (!tw_map_find(&writer->named_threads, tid))
		add_metadata(writer, "thread_name", "name", track->thread->name);
	return (tw_map_insert(&writer->named_processes, pid) &&
		tw_map_insert(&writer->named_threads, tid)) ||
	       tw_fail_memory(err);
}

// Null when memory runs out.
static const struct tw_buffer *find_name(struct chrome_writer *writer, uint32_t function)
{
	if (!tw_vec_fill(&writer->names, (size_t)function + 1))
		return NULL;
	struct tw_buffer *name = &writer->names.items[function];
	if (name->len)
		return name;
	const struct tw_label *label = tw_label_of(&writer->job->labels, function);
	if (!label)
		return NULL;
	tw_buffer_format(name, ",\"name\":");
	tw_add_json(name, label->name);
	return name->failed ? NULL : name;
}

// Writes an event's fields up to its time and its name, if any. Null when memory runs out.
static char *open_event(struct chrome_writer *writer, char phase, tw_time time,
			const struct tw_buffer *name)
{
	char *at = (char *)tw_buffer_room(&writer->job->out, EVENT_MAX + (name ? name->len : 0));
	if (!at)
		return NULL;
	at = stpcpy(at, ",\n{\"ph\":\"");
	*at++ = phase;
	at = stpcpy(stpcpy(stpcpy(at, "\","), writer->ids), ",\"ts\":");
	// tw_put_time divides by 1000, which turns whole nanoseconds into microseconds.
	at = tw_put_time(at, (tw_time)tw_whole_units(time));
	return name ? mempcpy(at, name->data, name->len) : at;
}

static void close_event(struct chrome_writer *writer, char *end)
{
	*end++ = '}';
	writer->job->out.len = (size_t)((uint8_t *)end - writer->job->out.data);
}

// Flags are categories, not arguments: speedscope treats different arguments as different
// functions.
static char *put_categories(char *at, const struct tw_track_events *events,
			    const struct tw_span *span)
{
	at = stpcpy(stpcpy(at, ",\"cat\":\""), tw_function_kind(span->function));
	if (tw_span_has_wait(span) && *tw_show_wait(tw_wait_of(events, span)).text)
		at = stpcpy(stpcpy(at, ","), tw_show_wait(tw_wait_of(events, span)).text);
	if (span->flags & TW_PUBLIC_FLAGS) {
		char flags[TW_SPAN_FLAGS_TEXT];
		tw_span_flags_text(span->flags, ",", flags);
		at = stpcpy(stpcpy(at, ","), flags);
	}
	if (span->flags & (TW_SPAN_START_ESTIMATED | TW_SPAN_END_ESTIMATED))
		at = stpcpy(at, ",estimated");
	return stpcpy(at, "\"");
}

static void add_marker(struct chrome_writer *writer, const struct tw_marker *marker)
{
	char *at = open_event(writer, 'i', marker->time, NULL);
	if (at)
		close_event(writer,
			    at + sprintf(at, ",\"s\":\"g\",\"cat\":\"%s\",\"name\":\"%s\"",
					 tw_marker_category(marker),
					 tw_show_marker(writer->job->timeline, marker).text));
}

static bool add_samples(struct chrome_writer *writer, const struct tw_track_events *events,
			const struct tw_span *span, struct tw_error *err)
{
	struct tw_sample_marks marks = tw_sample_marks_in(events, span);
	for (const struct tw_placed_sample *placed; (placed = tw_sample_marks_next(&marks));) {
		char *at = open_event(writer, 'i', placed->time, NULL);
		if (!at)
			return tw_fail_memory(err);
		struct tw_buffer *out = &writer->job->out;
		out->len = (size_t)((uint8_t *)at - out->data);
		tw_buffer_format(out, ",\"s\":\"p\",\"cat\":\"sample\",\"name\":");
		tw_add_json(out, tw_sample_name(writer->job->timeline, placed->sample));
		tw_buffer_format(
			out, ",\"args\":{\"ip\":\"%#" PRIx64 "\",\"address\":\"%#" PRIx64 "\"}}",
			placed->sample->ip, placed->sample->address);
		if (!tw_export_flush_if_full(writer->job, err))
			return false;
	}
	return true;
}

// Ends the open calls that do not contain `next`: all of them, if it is null.
// Complete ("X") events would halve the file, but readers nest those by comparing times, and after
// rounding that cannot tell a short call's child from its neighbour.
static void end_calls(struct chrome_writer *writer, const struct tw_span *next)
{
	for (const struct tw_ancestor *left; (left = tw_ancestry_leave(&writer->open, next));) {
		if (left->data)
			continue;
		char *at = open_event(writer, 'E', left->end, &writer->names.items[left->function]);
		if (!at)
			continue;
		// When an end and a begin have the same time, name and arguments, speedscope takes
		// the begin first and its stack stays wrong. An empty "args" makes them differ.
		if (next && tw_whole_units(next->start) == tw_whole_units(left->end))
			at = stpcpy(at, ",\"args\":{}");
		close_event(writer, at);
	}
}

static bool add_track(struct chrome_writer *writer, struct tw_pruned_cursor *cursor,
		      struct tw_error *err)
{
	const struct tw_track_events *events =
		tw_timeline_events(writer->job->timeline, cursor->spans.track);
	struct tw_marker marker;
	for (const struct tw_span *span; (span = tw_pruned_next(cursor));) {
		end_calls(writer, span);
		// speedscope mismatches the begin and end events of a call that has no duration.
		bool instant = tw_whole_units(span->start) == tw_whole_units(span->end);
		const struct tw_buffer *name = find_name(writer, span->function);
		char *at = name ? open_event(writer, instant ? 'i' : 'B', span->start, name) : NULL;
		if (!at)
			return tw_fail_memory(err);
		close_event(writer, put_categories(instant ? stpcpy(at, ",\"s\":\"t\"") : at,
						   events, span));
		if (!writer->open.len && !add_samples(writer, events, span, err))
			return false;
		if (tw_span_marker(cursor->spans.track, span, &marker))
			add_marker(writer, &marker);
		if (!tw_ancestry_push(&writer->open, span, instant, err) ||
		    !tw_export_flush_if_full(writer->job, err))
			return false;
	}
	end_calls(writer, NULL);
	if (tw_crash_marker(writer->job->timeline, writer->job->filter, &cursor->spans, &marker))
		add_marker(writer, &marker);
	return true;
}

bool tw_export_chrome(struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(free_writer) struct chrome_writer writer = { .job = job };
	// The first event is there so that each of the rest can begin with a comma.
	tw_buffer_format(&job->out,
			 "{\"traceEvents\":[\n"
			 "{\"ph\":\"M\",\"pid\":0,\"tid\":0,\"name\":\"tickwise\",\"args\":{}}");
	tw_cleanup(tw_pruned_close) struct tw_pruned_cursor cursor =
		tw_pruned_open(job->timeline, job->filter, job->pruning, err);
	while (tw_spans_next_track(&cursor.spans))
		if (!begin_track(&writer, cursor.spans.track, err) ||
		    !add_track(&writer, &cursor, err))
			return false;
	unsigned losses;
	tw_cleanup(tw_buffer_free) struct tw_buffer partial = { 0 };
	if (cursor.spans.failed || !tw_export_losses(job, &losses, &partial, err))
		return false;
	tw_buffer_format(
		&job->out,
		"\n],\n\"displayTimeUnit\":\"ns\",\n"
		"\"otherData\":{\"source\":\"%s\",\"unit\":\"%s\",\"time_origin\":\"%" PRIu64 "\"",
		tw_source_name(tw_timeline_recording(job->timeline)->setup.source),
		tw_unit_name(tw_timeline_unit(job->timeline)), tw_timeline_origin(job->timeline));
	if (partial.len) {
		tw_buffer_format(&job->out, ",\"partial\":");
		tw_add_json(&job->out, (const char *)partial.data);
	}
	tw_buffer_format(&job->out, "}}\n");
	return true;
}
