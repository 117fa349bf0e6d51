/* chrome.c: spans as events in the JSON format of Chrome's trace viewer.
 *
 * Its times are microseconds that readers hold in doubles. With three decimals, and counted from
 * the time origin rather than from boot, they keep every nanosecond. */
#include "analysis/profile/ancestry.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "output/export/markers.h"

#include <inttypes.h>
#include <string.h>

// More than the numbers and flags of an event can take.
#define EVENT_ROOM 384

// Where a function's name lies, as a field, in `texts`.
struct head {
	size_t start, len; // a length of 0: not made yet
};

struct chrome {
	const struct tw_export *job;
	struct tw_buffer out, texts;
	struct tw_labels labels;
	TW_VEC(struct head) heads; // by function
	struct tw_map named_processes, named_threads;

	const struct tw_track *track;
	char ids[48];     // the track's "pid" and "tid"
	tw_ancestry open; // each mark says that the span is an instant, and needs no end
};

static void free_chrome(struct chrome *writer)
{
	tw_buffer_free(&writer->out);
	tw_buffer_free(&writer->texts);
	tw_labels_free(&writer->labels);
	tw_vec_free(&writer->heads);
	tw_map_free(&writer->named_processes);
	tw_map_free(&writer->named_threads);
	tw_vec_free(&writer->open);
}

static void add_metadata(struct chrome *writer, const char *what, const char *key, const char *text)
{
	tw_buffer_format(&writer->out,
			 ",\n{\"ph\":\"M\",%s,\"name\":\"%s\",\"args\":{\"%s\":", writer->ids, what,
			 key);
	tw_add_json(&writer->out, text);
	tw_buffer_format(&writer->out, "}}");
}

static bool begin_track(void *context, const struct tw_track *track, struct tw_error *err)
{
	struct chrome *writer = context;
	const struct tw_timeline *timeline = writer->job->timeline;
	uint32_t pid = tw_viewer_id(track->thread->pid), tid = tw_viewer_id(track->thread->tid);
	writer->track = track;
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

static bool find_head(struct chrome *writer, uint32_t function, const struct head **out,
		      struct tw_error *err)
{
	if (!tw_vec_fill(&writer->heads, (size_t)function + 1))
		return tw_fail_memory(err);
	struct head *head = &writer->heads.items[function];
	*out = head;
	if (head->len)
		return true;
	uint32_t index;
	if (!tw_labels_index(&writer->labels, function, &index, err))
		return false;
	const struct tw_label *label = &writer->labels.list.items[index];
	struct tw_buffer *texts = &writer->texts;
	head->start = texts->len;
	tw_buffer_format(texts, ",\"name\":");
	tw_add_json(texts, label->name);
	head->len = texts->len - head->start;
	return !texts->failed || tw_fail_memory(err);
}

// Begins an event, up to and with its time. Null when memory runs out.
static char *open_event(struct chrome *writer, char phase, tw_time time, size_t extra)
{
	char *at = (char *)tw_buffer_room(&writer->out, EVENT_ROOM + extra);
	if (!at)
		return NULL;
	at = stpcpy(at, ",\n{\"ph\":\"");
	*at++ = phase;
	at = stpcpy(stpcpy(stpcpy(at, "\","), writer->ids), ",\"ts\":");
	// Whole nanoseconds are thousandths of a microsecond.
	return tw_put_time(at, (tw_time)tw_whole_units(time));
}

static void close_event(struct chrome *writer, char *end)
{
	*end++ = '}';
	writer->out.len = (size_t)((uint8_t *)end - writer->out.data);
}

// These would be arguments, but speedscope takes calls with unlike arguments for unlike functions.
static char *put_categories(char *at, const struct tw_span *span)
{
	at = stpcpy(stpcpy(at, ",\"cat\":\""), tw_function_kind(span->function));
	if (span->flags & TW_PUBLIC_FLAGS)
		at = stpcpy(stpcpy(at, ","), tw_show_flags(span->flags, ",").text);
	if (span->flags & (TW_SPAN_START_ESTIMATED | TW_SPAN_END_ESTIMATED))
		at = stpcpy(at, ",estimated");
	return stpcpy(at, "\"");
}

static void add_marker(struct chrome *writer, const struct tw_marker *marker)
{
	char *at = open_event(writer, 'i', marker->time, 0);
	if (at)
		close_event(writer, at + sprintf(at, ",\"s\":\"g\",\"cat\":\"%s\",\"name\":\"%s\"",
						 marker->kind, marker->name.text));
}

// Events with a duration would be half as many, but readers nest those by comparing times, which
// cannot tell a short call from its neighbour once both are rounded.
static void end_calls(struct chrome *writer, const struct tw_span *next)
{
	for (const struct tw_ancestor *left; (left = tw_ancestry_leave(&writer->open, next));) {
		if (left->data)
			continue;
		const struct head *head = &writer->heads.items[left->function];
		char *at = open_event(writer, 'E', left->end, head->len);
		if (!at)
			continue;
		at = mempcpy(at, writer->texts.data + head->start, head->len);
		// Of an end and a begin at one time, speedscope takes the begin first if their
		// names and arguments are alike, and its stack stays wrong. Empty arguments set
		// them apart.
		if (next && tw_whole_units(next->start) == tw_whole_units(left->end))
			at = stpcpy(at, ",\"args\":{}");
		close_event(writer, at);
	}
}

static bool add_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct chrome *writer = context;
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		end_calls(writer, span);
		// speedscope pairs a begin and an end at the same time with the wrong calls.
		bool instant = tw_whole_units(span->start) == tw_whole_units(span->end);
		const struct head *head;
		if (!find_head(writer, span->function, &head, err) ||
		    !tw_ancestry_push(&writer->open, span, instant, err))
			return false;
		char *at = open_event(writer, instant ? 'i' : 'B', span->start, head->len);
		if (!at)
			return tw_fail_memory(err);
		at = mempcpy(at, writer->texts.data + head->start, head->len);
		close_event(writer,
			    put_categories(instant ? stpcpy(at, ",\"s\":\"t\"") : at, span));
		if (tw_span_is_marked(span)) {
			struct tw_marker marker = tw_span_marker(writer->job, writer->track, span);
			add_marker(writer, &marker);
		}
	}
	return tw_export_spill(writer->job, &writer->out, err);
}

static bool end_track(void *context, const struct tw_track *track, const struct tw_totals *totals,
		      struct tw_error *err)
{
	struct chrome *writer = context;
	end_calls(writer, NULL);
	struct tw_marker marker;
	if (tw_crash_marker(writer->job, track, totals, &marker))
		add_marker(writer, &marker);
	return tw_export_spill(writer->job, &writer->out, err);
}

bool tw_export_chrome(const struct tw_export *job, struct tw_error *err)
{
	tw_cleanup(free_chrome) struct chrome writer = {
		.job = job,
		.labels.functions = tw_timeline_functions(job->timeline),
	};
	// The first event is there so that every other one can begin with a comma.
	tw_buffer_format(&writer.out,
			 "{\"traceEvents\":[\n"
			 "{\"ph\":\"M\",\"pid\":0,\"tid\":0,\"name\":\"tickwise\",\"args\":{}}");
	struct tw_span_sink sink = { &writer, .begin = begin_track, .spans = add_spans,
				     .end = end_track };
	if (!tw_export_walk(job, &sink, err))
		return false;
	tw_buffer_format(
		&writer.out,
		"\n],\n\"displayTimeUnit\":\"ns\",\n"
		"\"otherData\":{\"source\":\"%s\",\"unit\":\"%s\",\"time_origin\":\"%" PRIu64
		"\"}}\n",
		tw_source_name(tw_timeline_recording(job->timeline)->setup.source),
		tw_unit_name(tw_timeline_unit(job->timeline)), tw_timeline_origin(job->timeline));
	return tw_export_flush(job, &writer.out, err);
}
