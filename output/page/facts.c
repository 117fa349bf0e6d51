#include "output/page/facts.h"

#include "analysis/explain/explain.h"
#include "base/cleanup.h"

#include <inttypes.h>

// Each answer reads the whole recording again, so only the slowest trigger calls get one.
#define MOST_ANSWERS 10
#define MOST_CAUSES 8

// Writes a comma unless this is the first value of its array or object.
static void separate(struct tw_buffer *out)
{
	if (out->len && out->data[out->len - 1] != '[' && out->data[out->len - 1] != '{')
		tw_buffer_add(out, ",", 1);
}

static void open_value(struct tw_buffer *out, const char *key, const char *start)
{
	separate(out);
	if (key)
		tw_buffer_format(out, "\"%s\":", key);
	tw_buffer_format(out, "%s", start);
}

// Null is written as "".
static void add_text(struct tw_buffer *out, const char *key, const char *text)
{
	open_value(out, key, "");
	tw_add_json(out, text ? text : "");
}

static void add_number(struct tw_buffer *out, const char *key, int64_t value)
{
	open_value(out, key, "");
	tw_buffer_format(out, "%" PRId64, value);
}

// As a string, for a number that may not fit a double.
static void add_exact(struct tw_buffer *out, const char *key, uint64_t value)
{
	open_value(out, key, "");
	tw_buffer_format(out, "\"%" PRIu64 "\"", value);
}

static void add_line(struct tw_buffer *out, const char *file, uint32_t line)
{
	add_text(out, "file", file);
	add_number(out, "line", line);
}

static void add_cause(struct tw_buffer *out, const struct tw_cause *cause)
{
	open_value(out, NULL, "{");
	add_text(out, "kind", tw_cause_name(cause->kind));
	add_text(out, "path", cause->path);
	add_text(out, "sentence", cause->sentence);
	add_number(out, "extra", cause->extra);
	add_line(out, cause->line.file, cause->line.line);
	tw_buffer_format(out, "}");
}

// Gives the index of the call's span, or -1 if the page will lack it.
static bool add_typical_call(struct tw_page_spans *spans, const struct tw_export *job,
			     const struct tw_call *call, int64_t *index, struct tw_error *err)
{
	*index = -1;
	if (!call->track)
		return true;
	struct tw_filter filter = tw_call_filter_of(call, job->filter->inlined);
	struct tw_export aside = *job;
	aside.filter = &filter;
	uint64_t before = spans->count;
	if (!tw_page_add_spans(spans, &aside, true, err))
		return false;
	if (spans->count > before)
		*index = (int64_t)before;
	return true;
}

static bool add_answer(struct tw_buffer *out, struct tw_page_spans *spans,
		       const struct tw_export *job, const struct tw_page_trigger *trigger,
		       struct tw_error *err)
{
	struct tw_filter filter = tw_call_filter_of(&trigger->call, job->filter->inlined);
	tw_cleanup(tw_explanation_free) struct tw_explanation answer = { 0 };
	struct tw_error reason = { 0 };
	if (!tw_explain(job->timeline, &filter, &answer, &reason)) {
		if (reason.code == TW_NOT_FOUND || reason.code == TW_UNAVAILABLE)
			return true;
		*err = reason;
		return false;
	}
	int64_t typical;
	if (!add_typical_call(spans, job, &answer.typical, &typical, err))
		return false;
	open_value(out, NULL, "{");
	add_number(out, "slow", (int64_t)trigger->index);
	add_number(out, "typical", typical);
	add_number(out, "compared", (int64_t)answer.compared);
	open_value(out, "sentences", "[");
	tw_vec_each(sentence, &answer.sentences)
		add_text(out, NULL, *sentence);
	tw_buffer_format(out, "]");
	open_value(out, "causes", "[");
	for (size_t i = 0; i < TW_MIN(answer.causes.len, MOST_CAUSES); i++)
		add_cause(out, &answer.causes.items[i]);
	tw_buffer_format(out, "]}");
	return true;
}

static int slowest_first(const void *left, const void *right)
{
	const struct tw_page_trigger *a = left, *b = right;
	int order = TW_COMPARE(tw_call_time(&b->call), tw_call_time(&a->call));
	return order ? order : TW_COMPARE(a->index, b->index);
}

static bool add_answers(struct tw_buffer *out, struct tw_page_spans *spans,
			const struct tw_export *job, struct tw_error *err)
{
	tw_vec_sort(&spans->triggers, slowest_first);
	open_value(out, "answers", "[");
	for (size_t i = 0; i < TW_MIN(spans->triggers.len, MOST_ANSWERS); i++) {
		const struct tw_page_trigger *trigger = &spans->triggers.items[i];
		// A trigger that fires at an entry has not run yet, so there is nothing to explain.
		if (!(trigger->call.span.flags & TW_SPAN_CUT_END) &&
		    !add_answer(out, spans, job, trigger, err))
			return false;
	}
	tw_buffer_format(out, "]");
	return true;
}

static void add_snapshot(struct tw_buffer *out, const struct tw_timeline *timeline, uint32_t index)
{
	const struct tw_snapshot *snapshot =
		&tw_timeline_recording(timeline)->snapshots.items[index];
	open_value(out, NULL, "{");
	add_number(out, "number", index + 1);
	add_text(out, "reason", tw_reason_name(snapshot->reason));
	add_number(out, "tid", snapshot->tid);
	add_number(out, "wallMs", (int64_t)(snapshot->wall_ns / 1000000));
	add_exact(out, "start", (uint64_t)tw_timeline_snapshot_start(timeline, index));
	open_value(out, "args", "[");
	for (size_t i = 0; snapshot->has_args && i < TW_COUNT(snapshot->args); i++)
		add_exact(out, NULL, snapshot->args[i]);
	tw_buffer_format(out, "]}");
}

static void add_tracks(struct tw_buffer *out, const struct tw_page_spans *spans,
		       const struct tw_timeline *timeline)
{
	open_value(out, "tracks", "[");
	tw_vec_each(entry, &spans->tracks) {
		const struct tw_thread *thread = entry->track->thread;
		open_value(out, NULL, "{");
		add_number(out, "snapshot", entry->track->snapshot + 1);
		add_number(out, "pid", thread->pid);
		add_number(out, "tid", thread->tid);
		add_text(out, "name", thread->name);
		add_number(out, "spans", (int64_t)entry->spans);
		add_exact(out, "lastStart", (uint64_t)entry->last_start);
		tw_buffer_format(out, ",\"aside\":%s}", entry->aside ? "true" : "false");
	}
	tw_buffer_format(out, "]");

	open_value(out, "snapshots", "[");
	uint32_t last = UINT32_MAX;
	tw_vec_each(entry, &spans->tracks) {
		if (!entry->aside && entry->track->snapshot != last)
			add_snapshot(out, timeline, last = entry->track->snapshot);
	}
	tw_buffer_format(out, "]");
}

static void add_functions(struct tw_buffer *out, const struct tw_page_spans *spans)
{
	open_value(out, "functions", "[");
	tw_vec_each(label, &spans->labels.list) {
		open_value(out, NULL, "{");
		add_text(out, "name", label->name);
		add_text(out, "kind", tw_function_kind(label->function));
		add_text(out, "image", label->image);
		add_line(out, label->file, label->line);
		tw_buffer_format(out, "}");
	}
	tw_buffer_format(out, "]");

	open_value(out, "sites", "[");
	tw_vec_each(site, &spans->sites) {
		open_value(out, NULL, "{");
		add_number(out, "fn", site->label);
		add_line(out, site->called_from.file, site->called_from.line);
		tw_buffer_format(out, "}");
	}
	tw_buffer_format(out, "]");
}

bool tw_page_add_facts(struct tw_buffer *out, struct tw_page_spans *spans,
		       const struct tw_export *job, struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(job->timeline);
	open_value(out, NULL, "{");
	add_text(out, "title",
		 recording->setup.command ? recording->setup.command : recording->path);
	add_text(out, "source", tw_source_name(recording->setup.source));
	add_text(out, "unit", tw_unit_name(tw_timeline_unit(job->timeline)));
	add_number(out, "maxDepth", job->max_depth == UINT32_MAX ? -1 : (int64_t)job->max_depth);
	add_number(out, "minDuration", job->min_duration);
	// These come first, as they add tracks and functions.
	if (!add_answers(out, spans, job, err))
		return false;
	add_tracks(out, spans, job->timeline);
	add_functions(out, spans);
	tw_buffer_format(out, "}");
	return true;
}
