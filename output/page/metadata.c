#include "output/page/metadata.h"

#include "base/cleanup.h"
#include "decoder/timeline/losses.h"
#include "output/commands/sentences.h"

#include <inttypes.h>
#include <string.h>

// Each explanation reads the whole recording again, so only the slowest trigger calls get one.
#define MAX_EXPLANATIONS 10
#define MAX_CAUSES 8

// Writes a comma if one is due, the key if there is one, and `start`.
static void open_value(struct tw_buffer *out, const char *key, const char *start)
{
	if (out->len && out->data[out->len - 1] != '[' && out->data[out->len - 1] != '{')
		tw_buffer_add(out, ",", 1);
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
static void add_big_number(struct tw_buffer *out, const char *key, uint64_t value)
{
	open_value(out, key, "");
	tw_buffer_format(out, "\"%" PRIu64 "\"", value);
}

static void add_line(struct tw_buffer *out, const char *file, uint32_t line)
{
	add_text(out, "file", file);
	add_number(out, "line", line);
}

static void add_cause(struct tw_buffer *out, const struct tw_cause *cause, const char *path,
		      const char *sentence)
{
	open_value(out, NULL, "{");
	add_text(out, "kind", tw_cause_name(cause->kind));
	add_text(out, "path", path);
	add_text(out, "sentence", sentence);
	add_number(out, "extra", cause->extra);
	add_line(out, cause->line.file, cause->line.line);
	tw_buffer_format(out, "}");
}

static bool add_explanation(struct tw_buffer *out, struct tw_page_spans *spans,
			    struct tw_export *job, const struct tw_trigger_call *trigger,
			    struct tw_error *err)
{
	struct tw_filter filter = tw_call_filter_of(&trigger->call, job->filter->inlined);
	tw_cleanup(tw_explanation_free) struct tw_explanation explanation = { 0 };
	struct tw_error reason = { 0 };
	if (!tw_explain(job->timeline, &filter, &explanation, &reason)) {
		if (reason.code == TW_NOT_FOUND || reason.code == TW_UNAVAILABLE)
			return true;
		*err = reason;
		return false;
	}
	tw_cleanup(tw_sentences_free) struct tw_sentences words = { 0 };
	if (!tw_sentences_build(job->timeline, job->names, &explanation, &words, err))
		return false;
	uint64_t typical = spans->count;
	if (explanation.typical.track) {
		filter = tw_call_filter_of(&explanation.typical, job->filter->inlined);
		if (!tw_page_add_spans(spans, job, &filter, err))
			return false;
	}
	open_value(out, NULL, "{");
	add_number(out, "slow", (int64_t)trigger->index);
	add_number(out, "typical", spans->count > typical ? (int64_t)typical : -1);
	add_number(out, "compared", (int64_t)explanation.compared);
	open_value(out, "sentences", "[");
	tw_vec_each(sentence, &words.summary)
		add_text(out, NULL, *sentence);
	tw_buffer_format(out, "]");
	open_value(out, "causes", "[");
	for (size_t i = 0; i < TW_MIN(explanation.causes.len, MAX_CAUSES); i++)
		add_cause(out, &explanation.causes.items[i], words.paths.items[i],
			  words.causes.items[i]);
	tw_buffer_format(out, "]}");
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
	add_big_number(out, "start", (uint64_t)tw_timeline_snapshot_start(timeline, index));
	open_value(out, "args", "[");
	for (size_t i = 0; i < tw_snapshot_arg_count(snapshot); i++)
		add_big_number(out, NULL, snapshot->args[i]);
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
		add_big_number(out, "lastStart", (uint64_t)entry->last_start);
		tw_buffer_format(out, ",\"baseline\":%s}", entry->baseline ? "true" : "false");
	}
	tw_buffer_format(out, "]");

	open_value(out, "snapshots", "[");
	uint32_t last = UINT32_MAX;
	tw_vec_each(entry, &spans->tracks) {
		if (!entry->baseline && entry->track->snapshot != last)
			add_snapshot(out, timeline, last = entry->track->snapshot);
	}
	tw_buffer_format(out, "]");
}

static void add_functions(struct tw_buffer *out, const struct tw_page_spans *spans,
			  const struct tw_export *job, unsigned losses)
{
	open_value(out, "functions", "[");
	tw_vec_each(label, &job->labels.list) {
		open_value(out, NULL, "{");
		const char *full = tw_function_name(job->labels.functions, label->function);
		const char *name = tw_short_name(job->names, full);
		add_text(out, "name", name);
		add_text(out, "fullName", strcmp(name, full) ? full : "");
		add_text(out, "kind", tw_function_kind(label->function));
		add_text(out, "image", label->image);
		add_line(out, label->file, label->line);
		open_value(out, "partial",
			   tw_losses_of_function(job->timeline, losses, label->function) ? "true"
											 : "false");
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

// What each snapshot's record adds to the spans of its trigger call.
static void add_triggers(struct tw_buffer *out, const struct tw_trigger_calls *triggers)
{
	open_value(out, "triggers", "[");
	tw_vec_each(trigger, &triggers->list) {
		open_value(out, NULL, "{");
		add_number(out, "span", (int64_t)trigger->index);
		add_number(out, "recorded", trigger->call.recorded);
		open_value(out, "uncertain",
			   trigger->call.span.flags & TW_SPAN_UNCERTAIN ? "true" : "false");
		tw_buffer_format(out, "}");
	}
	tw_buffer_format(out, "]");
}

bool tw_page_add_metadata(struct tw_buffer *out, struct tw_page_spans *spans, struct tw_export *job,
			  struct tw_error *err)
{
	const struct tw_recording *recording = tw_timeline_recording(job->timeline);
	open_value(out, NULL, "{");
	add_text(out, "title",
		 recording->setup.command ? recording->setup.command : recording->path);
	add_text(out, "source", tw_source_name(recording->setup.source));
	add_text(out, "unit", tw_unit_name(tw_timeline_unit(job->timeline)));
	uint32_t max_depth = job->pruning.max_depth;
	add_number(out, "maxDepth", max_depth == UINT32_MAX ? -1 : (int64_t)max_depth);
	add_number(out, "minDuration", job->pruning.min_duration);
	unsigned losses;
	tw_cleanup(tw_buffer_free) struct tw_buffer partial = { 0 };
	if (!tw_export_losses(job, &losses, &partial, err))
		return false;
	add_text(out, "partial", (const char *)partial.data);
	tw_trigger_calls_finish(&spans->triggers, job->timeline);
	add_triggers(out, &spans->triggers);
	// Explanations come first, as their typical calls add tracks and functions.
	tw_trigger_calls_keep_slowest(&spans->triggers, MAX_EXPLANATIONS);
	open_value(out, "answers", "[");
	tw_vec_each(trigger, &spans->triggers.list)
		if (!add_explanation(out, spans, job, trigger, err))
			return false;
	tw_buffer_format(out, "]");
	add_tracks(out, spans, job->timeline);
	add_functions(out, spans, job, losses);
	tw_buffer_format(out, "}");
	return true;
}
