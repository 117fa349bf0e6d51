#include "output/commands/explain.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "output/commands/next_command.h"
#include "output/commands/outside.h"
#include "output/commands/sentences.h"

#include <inttypes.h>
#include <math.h>

static void detail_cell(struct tw_table *table, const struct tw_cause *cause)
{
	struct tw_syscall_name wait = tw_show_wait(cause->wait);
	if (cause->kind == TW_CAUSE_PAGE_FAULTS)
		tw_table_format(table, "%" PRIu64 " faults", tw_cause_faults(cause).count);
	else if (cause->is_hold)
		tw_table_text(table, "held");
	else
		tw_table_text(table, *wait.text ? wait.text : cause->is_handler ? "signal" : NULL);
}

// The cells from `detail` on.
static void outside_cells(const struct tw_query *query, struct tw_table *table,
			  const struct tw_cause *cause)
{
	const struct tw_other_thread *other = &cause->other;
	bool woken = other->tid && cause->wait.blocked;
	detail_cell(table, cause);
	if (tw_table_known(table, woken))
		tw_table_id(table, (uint32_t)other->tid);
	if (tw_table_known(table, woken && other->frame_count))
		tw_table_text(table, tw_function_name(tw_timeline_functions(query->timeline),
						      other->function));
	if (tw_table_known(table, other->tid && cause->wait.preempted))
		tw_table_id(table, (uint32_t)other->tid);
	if (tw_table_known(table, other->tid))
		tw_table_bool(table, other->inferred);
	if (tw_table_known(table, cause->wait.syscall != TW_NO_SYSCALL))
		tw_table_text(table, tw_syscall_name(cause->wait.syscall).text);
	if (tw_table_known(table, tw_timeline_recording(query->timeline)->setup.sampling.count &&
					  (!cause->samples_partial ||
					   cause->samples[TW_PAGE_FAULTS].count)))
		tw_table_count(table, cause->samples[TW_PAGE_FAULTS].count);
	tw_table_text(table, tw_memory_name(&cause->samples[TW_PAGE_FAULTS]));
}

// Where a terminal has too little room for the path, it shows only the last function.
static void path_cell(const struct tw_query *query, struct tw_table *table,
		      const struct tw_explanation *found, const struct tw_cause *cause,
		      const char *path)
{
	enum { REST_OF_ROW = 60 };
	size_t width = query->display.width;
	if (!width || REST_OF_ROW + tw_text_width(path) <= width) {
		tw_table_text(table, path);
		return;
	}
	uint32_t last = cause->frame_count ? cause->frames[0] : found->slow.span.function;
	if (cause->kernel.count)
		last = cause->kernel.frames[0];
	tw_table_function_between(table, cause->frame_count ? "... > " : "",
				  tw_function_name(tw_timeline_functions(query->timeline), last),
				  "");
}

static bool write_cause(const struct tw_query *query, struct tw_table *table,
			const struct tw_explanation *found, const struct tw_sentences *words,
			size_t index, struct tw_error *err)
{
	const struct tw_cause *cause = &found->causes.items[index];
	bool counted = found->slow.span.instructions;
	bool bound = found->slow.span.flags & TW_SPAN_CUT; // the rest of the call may hold more
	tw_table_id(table, index + 1);
	tw_table_text(table, tw_cause_name(cause->kind));
	tw_table_text(table,
		      tw_function_name(tw_timeline_functions(query->timeline), cause->function));
	tw_table_time_at_least(table, cause->extra, bound);
	tw_table_percent(table, cause->share);
	tw_table_time_at_least(table, cause->time, bound);
	if (tw_table_known(table, found->typical.track))
		tw_table_time(table, cause->typical_time);
	tw_table_unit(table);
	tw_table_count(table, cause->calls);
	tw_table_real(table, found->typical.track ? cause->typical_calls : NAN, 3);
	tw_instructions_cell(query, table, cause->instructions);
	tw_table_real(table, found->typical.track && counted ? cause->typical_instructions : NAN,
		      3);
	path_cell(query, table, found, cause, words->paths.items[index]);
	tw_line_cells(table, cause->line);
	tw_line_cells(table, cause->turn.line);
	tw_line_cells(table, found->divergence.first.line);
	tw_table_id(table, found->slow.span.id);
	if (tw_table_known(table, found->typical.track))
		tw_table_id(table, found->typical.span.id);
	tw_table_text(table, words->causes.items[index]);
	outside_cells(query, table, cause);
	return tw_table_end_row(table, err);
}

static bool write_causes(const struct tw_query *query, const struct tw_explanation *found,
			 const struct tw_sentences *words, struct tw_error *err)
{
	const struct tw_column columns[] = {
		{ .field = "rank" },
		{ "kind", "cause", TW_ALIGN_LEFT },
		{ .field = "function" },
		{ "extra", found->typical.track ? "extra" : NULL, TW_ALIGN_RIGHT },
		{ "share", "share", TW_ALIGN_RIGHT },
		{ "time", "this call", TW_ALIGN_RIGHT },
		{ "typical_time", "typical", TW_ALIGN_RIGHT },
		{ .field = "unit" },
		{ .field = "calls" },
		{ .field = "typical_calls" },
		{ .field = "instructions" },
		{ .field = "typical_instructions" },
		{ "path", "where", TW_ALIGN_LEFT },
		{ .field = "file" },
		{ .field = "line" },
		{ .field = "turn_file" },
		{ .field = "turn_line" },
		{ .field = "parting_file" },
		{ .field = "parting_line" },
		{ .field = "id" },
		{ .field = "typical_id" },
		{ .field = "text" },
		{ "detail", "detail", TW_ALIGN_LEFT },
		{ .field = "waker_tid" },
		{ .field = "waker_function" },
		{ .field = "preempter_tid" },
		{ .field = "inferred" },
		{ .field = "system_call" },
		{ .field = "page_faults" },
		{ .field = "memory" },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_query_table(query, columns, TW_COUNT(columns), &table, err))
		return false;
	static const char *const spare[] = { "typical", "this call", NULL };
	tw_table_spare_columns(table, spare);
	if (found->causes.len)
		tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	bool ok = true;
	for (size_t i = 0; ok && i < found->causes.len; i++)
		ok = write_cause(query, table, found, words, i, err);
	return tw_table_finish_after(table, ok, err) || err->code == TW_STOPPED;
}

static bool write_command_for(const struct tw_query *query, const char *label,
			      const struct tw_call *call, struct tw_error *err)
{
	tw_cleanup(tw_free) char *command = tw_command_for_call(query, call->span.id);
	if (!command)
		return tw_fail_memory(err);
	tw_display_line(&query->display, TW_STYLE_PLAIN, "%s (snapshot %u, thread %d): %s", label,
			call->track->snapshot + 1, call->track->thread->tid, command);
	return true;
}

bool tw_show_explanation(const struct tw_query *query, struct tw_error *err)
{
	tw_cleanup(tw_explanation_free) struct tw_explanation found = { 0 };
	tw_cleanup(tw_sentences_free) struct tw_sentences words = { 0 };
	if (!tw_explain(query->timeline, &query->filter, &found, err) ||
	    !tw_sentences_build(query->timeline, query->display.names, &found, &words, err))
		return false;
	if (!tw_query_is_text(query))
		return write_causes(query, &found, &words, err);
	const char *captured = tw_captured_of(query->timeline, &found.slow);
	tw_vec_each(sentence, &words.summary) {
		tw_display_line(&query->display, TW_STYLE_BOLD, "%s", *sentence);
		if (captured && sentence == words.summary.items)
			tw_display_line(&query->display, TW_STYLE_BOLD, "Captured: %s", captured);
	}
	if (!write_causes(query, &found, &words, err))
		return false;
	char median[80];
	snprintf(median, sizeof(median), "The median of %s other%s",
		 tw_show_count(found.compared).text, found.compared == 1 ? "" : "s");
	fputc('\n', query->display.stream);
	return write_command_for(query, "This call", &found.slow, err) &&
	       (!found.typical.track || write_command_for(query, median, &found.typical, err));
}
