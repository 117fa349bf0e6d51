#include "output/page/answers.h"

#include "base/cleanup.h"
#include "output/commands/sentences.h"
#include "output/page/json.h"

// Each explanation reads the whole recording again, so only the slowest trigger calls get one.
#define MAX_EXPLANATIONS 10
#define MAX_CAUSES 8

static void add_cause(struct tw_buffer *out, const struct tw_cause *cause, const char *path,
		      const char *sentence)
{
	tw_json_open(out, NULL, "{");
	tw_json_text(out, "kind", tw_cause_name(cause->kind));
	tw_json_text(out, "path", path);
	tw_json_text(out, "sentence", sentence);
	tw_json_number(out, "extra", cause->extra);
	tw_json_place(out, cause->line.file, cause->line.line);
	tw_json_close(out, "}");
}

// All typical calls together may have as many spans as the rest of the page.
static bool add_typical(struct tw_page_spans *spans, struct tw_export *job,
			const struct tw_call *call, struct tw_error *err)
{
	struct tw_filter filter = tw_call_window(job->timeline, call, job->filter->inlined);
	struct tw_merge_plan plan = { 0 };
	bool ok = tw_merge_plan_make(job->timeline, &filter, job->pruning,
				     TW_MAX_PAGE_SPANS / MAX_EXPLANATIONS, &plan, err) &&
		  tw_page_add_spans(spans, job, &filter, &plan, true, err);
	tw_vec_free(&plan.focuses);
	return ok;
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
	if (explanation.typical.track && !add_typical(spans, job, &explanation.typical, err))
		return false;
	tw_json_open(out, NULL, "{");
	tw_json_number(out, "slow", (int64_t)trigger->index);
	tw_json_number(out, "typical", spans->count > typical ? (int64_t)typical : -1);
	tw_json_number(out, "compared", (int64_t)explanation.compared);
	tw_json_open(out, "sentences", "[");
	tw_vec_each(sentence, &words.summary)
		tw_json_text(out, NULL, *sentence);
	tw_json_close(out, "]");
	tw_json_open(out, "causes", "[");
	for (size_t i = 0; i < TW_MIN(explanation.causes.len, MAX_CAUSES); i++)
		add_cause(out, &explanation.causes.items[i], words.paths.items[i],
			  words.causes.items[i]);
	tw_json_close(out, "]}");
	return true;
}

// What each snapshot's record adds to the spans of its trigger call.
static void add_triggers(struct tw_buffer *out, const struct tw_trigger_calls *triggers)
{
	tw_json_open(out, "triggers", "[");
	tw_vec_each(trigger, &triggers->list) {
		tw_json_open(out, NULL, "{");
		tw_json_number(out, "span", (int64_t)trigger->index);
		tw_json_number(out, "recorded", trigger->call.recorded);
		tw_json_bool(out, "uncertain", trigger->call.span.flags & TW_SPAN_UNCERTAIN);
		tw_json_close(out, "}");
	}
	tw_json_close(out, "]");
}

static bool add_wakeup(struct tw_buffer *out, struct tw_export *job,
		       const struct tw_long_wait *wait, struct tw_error *err)
{
	struct tw_other_thread other;
	if (!tw_long_wait_find_other(job->timeline, wait, &other, err))
		return false;

	tw_json_open(out, NULL, "{");
	tw_json_number(out, "span", (int64_t)wait->index);
	tw_json_number(out, "tid", other.tid);
	tw_json_text(out, "name", other.name);
	tw_json_bool(out, "inferred", other.inferred);
	tw_json_number(out, "via", other.via_tid);
	tw_json_number(out, "trackIndex", other.track ? (int64_t)other.track->index : -1);
	tw_json_big_number(out, "at", (uint64_t)other.time);
	tw_json_close(out, "}");
	return true;
}

bool tw_page_add_answers(struct tw_buffer *out, struct tw_page_spans *spans, struct tw_export *job,
			 struct tw_error *err)
{
	tw_trigger_calls_finish(&spans->triggers, job->timeline);
	add_triggers(out, &spans->triggers);
	tw_trigger_calls_keep_slowest(&spans->triggers, MAX_EXPLANATIONS);
	tw_json_open(out, "answers", "[");
	tw_vec_each(trigger, &spans->triggers.list)
		if (!add_explanation(out, spans, job, trigger, err))
			return false;
	tw_json_close(out, "]");
	tw_json_open(out, "wakeups", "[");
	tw_vec_each(wait, &spans->waits.list)
		if (!add_wakeup(out, job, wait, err))
			return false;
	tw_json_close(out, "]");
	return true;
}
