#include "output/page/metadata.h"

#include "base/cleanup.h"
#include "output/page/answers.h"
#include "output/page/json.h"
#include "output/page/profiles.h"
#include "output/page/tracks.h"

#include <string.h>

// Finding a waker reads the other threads again, so only some waits get one, and fewer of a
// recording that is large enough to be merged.
#define MAX_WAITS 32
#define MAX_WAITS_IF_MERGED 8

static void add_functions(struct tw_buffer *out, const struct tw_export *job)
{
	struct tw_functions *functions = job->labels.functions;
	tw_json_open(out, "functions", "[");
	tw_vec_each(label, &job->labels.list) {
		tw_json_open(out, NULL, "{");
		const char *full = tw_function_name(functions, label->function);
		const char *name = tw_short_name(job->names, full);
		tw_json_text(out, "name", name);
		tw_json_text(out, "fullName", strcmp(name, full) ? full : "");
		tw_json_text(out, "kind", tw_function_kind(label->function));
		tw_json_bool(out, "kernel", tw_function_is_kernel(functions, label->function));
		tw_json_bool(out, "inlined", tw_functions_get(functions, label->function).inlined);
		tw_json_text(out, "image", label->image);
		tw_json_place(out, label->file, label->line);
		tw_json_close(out, "}");
	}
	tw_json_close(out, "]");
}

static void add_sites(struct tw_buffer *out, const struct tw_page_spans *spans)
{
	tw_json_open(out, "sites", "[");
	tw_vec_each(site, &spans->sites) {
		tw_json_open(out, NULL, "{");
		tw_json_number(out, "fn", site->label);
		tw_json_place(out, site->called_from.file, site->called_from.line);
		tw_json_text(out, "detail", tw_show_wait(site->wait).text);
		if (site->wait.syscall != TW_NO_SYSCALL)
			tw_json_text(out, "systemCall", tw_syscall_name(site->wait.syscall).text);
		tw_json_close(out, "}");
	}
	tw_json_close(out, "]");
}

static void add_heading(struct tw_buffer *out, const struct tw_export *job)
{
	const struct tw_recording *recording = tw_timeline_recording(job->timeline);
	tw_json_text(out, "title",
		     recording->setup.command ? recording->setup.command : recording->path);
	tw_json_text(out, "source", tw_source_name(recording->setup.source));
	tw_json_text(out, "unit", tw_unit_name(tw_timeline_unit(job->timeline)));
	uint32_t max_depth = job->pruning.max_depth;
	tw_json_number(out, "maxDepth", max_depth == UINT32_MAX ? -1 : (int64_t)max_depth);
	tw_json_number(out, "minDuration", job->pruning.min_duration);
}

// Says the same in the page and to the user.
static bool add_merging(struct tw_buffer *out, const struct tw_export *job,
			const struct tw_merge_plan *plan, struct tw_error *err)
{
	if (!plan->merges)
		return true;
	const char *where = !plan->focuses.len ? ""
			    : plan->grains[0]  ? ", less so in the trigger calls"
					       : ", except around the triggers";
	tw_cleanup(tw_free) char *text = tw_asprintf(
		"%s spans are more than a page holds, so the timeline merges calls shorter than %s%s. "
		"Its table, histograms and flame graph count every call",
		tw_show_count(plan->spans).text,
		tw_show_time(tw_merge_plan_coarsest(plan), tw_timeline_unit(job->timeline)).text,
		where);
	if (!text)
		return tw_fail_memory(err);
	tw_json_text(out, "merging", text);
	tw_note(job->notes,
		"%s. For all detail, choose less with --snapshot, --thread, --from and --until, "
		"or export --to perfetto",
		text);
	return true;
}

// The spans of the snapshots. `count` is at least their number.
static bool add_timeline(struct tw_buffer *out, struct tw_page_spans *spans, struct tw_export *job,
			 const struct tw_filter *filter, uint64_t count, struct tw_error *err)
{
	struct tw_merge_plan plan = { 0 };
	bool ok = count <= TW_MAX_PAGE_SPANS ||
		  tw_merge_plan_make(job->timeline, filter, job->pruning, TW_MAX_PAGE_SPANS, &plan,
				     err);
	spans->waits.functions = job->labels.functions;
	spans->waits.room = plan.merges ? MAX_WAITS_IF_MERGED : MAX_WAITS;
	ok = ok && tw_page_add_spans(spans, job, filter, &plan, false, err) &&
	     add_merging(out, job, &plan, err);
	tw_vec_free(&plan.focuses);
	return ok;
}

bool tw_page_gather(struct tw_buffer *out, struct tw_page_spans *spans, struct tw_export *job,
		    struct tw_error *err)
{
	struct tw_filter trace = *job->filter;
	trace.summary = false;
	uint64_t count;
	tw_json_open(out, NULL, "{");
	add_heading(out, job);
	tw_json_open(out, "profiles", "[");
	if ((job->filter->summary && !tw_page_add_profile(out, job, job->filter, &count, err)) ||
	    !tw_page_add_profile(out, job, &trace, &count, err))
		return false;
	tw_json_close(out, "]");
	// Answers come before the rest, as their typical calls add tracks and functions.
	if (!add_timeline(out, spans, job, &trace, count, err) ||
	    !tw_page_add_answers(out, spans, job, err))
		return false;
	tw_json_number(out, "mergedSpans", (int64_t)spans->merged);
	tw_page_add_tracks(out, spans, job->timeline);
	add_functions(out, job);
	add_sites(out, spans);
	tw_json_close(out, "}");
	return true;
}
