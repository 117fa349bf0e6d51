/* explain.c: shows an explanation: the answer in words, then the ranked causes. */
#include "output/commands/explain.h"

#include "analysis/explain/explain.h"
#include "base/cleanup.h"

#include <math.h>

static bool write_cause(const struct tw_query *query, struct tw_table *table,
			const struct tw_explanation *found, const struct tw_cause *cause,
			struct tw_error *err)
{
	bool counted = found->slow.span.instructions;
	tw_table_id(table, cause - found->causes.items + 1);
	tw_table_text(table, tw_cause_name(cause->kind));
	tw_table_text(table,
		      tw_function_name(tw_timeline_functions(query->timeline), cause->function));
	tw_table_time(table, cause->extra);
	tw_table_percent(table, fmin((double)cause->extra / (double)found->extra, 1));
	tw_table_time(table, cause->time);
	if (found->typical.track)
		tw_table_time(table, cause->typical_time);
	else
		tw_table_null(table);
	tw_table_unit(table);
	tw_table_count(table, cause->calls);
	tw_table_real(table, found->typical.track ? cause->typical_calls : NAN, 3);
	tw_instructions_cell(query, table, cause->instructions);
	tw_table_real(table, found->typical.track && counted ? cause->typical_instructions : NAN,
		      3);
	tw_table_text(table, cause->path);
	tw_line_cells(table, cause->line);
	tw_line_cells(table, cause->turn.line);
	tw_line_cells(table, found->parting);
	tw_table_id(table, found->slow.span.id);
	if (found->typical.track)
		tw_table_id(table, found->typical.span.id);
	else
		tw_table_null(table);
	tw_table_text(table, cause->sentence);
	return tw_table_end_row(table, err);
}

static bool write_causes(const struct tw_query *query, const struct tw_explanation *found,
			 struct tw_error *err)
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
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_query_table(query, columns, TW_COUNT(columns), &table, err))
		return false;
	if (found->causes.len)
		tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	bool ok = true;
	tw_vec_each(cause, &found->causes)
		ok = ok && write_cause(query, table, found, cause, err);
	return tw_table_finish_after(table, ok, err) || err->code == TW_STOPPED;
}

static bool point_to(const struct tw_query *query, const char *label, const struct tw_call *call,
		     struct tw_error *err)
{
	tw_cleanup(tw_free) char *command = tw_query_command(query, call->span.id);
	if (!command)
		return tw_fail_memory(err);
	tw_display_line(&query->display, TW_STYLE_PLAIN, "%s (snapshot %u, thread %d): %s", label,
			call->track->snapshot + 1, call->track->thread->tid, command);
	return true;
}

bool tw_show_explanation(const struct tw_query *query, struct tw_error *err)
{
	tw_cleanup(tw_explanation_free) struct tw_explanation found = { 0 };
	if (!tw_explain(query->timeline, &query->filter, &found, err))
		return false;
	if (!tw_query_is_text(query))
		return write_causes(query, &found, err);
	tw_vec_each(sentence, &found.sentences)
		tw_display_line(&query->display, TW_STYLE_BOLD, "%s", *sentence);
	if (!write_causes(query, &found, err))
		return false;
	char median[80];
	snprintf(median, sizeof(median), "The median of %s other%s",
		 tw_show_count(found.compared).text, found.compared == 1 ? "" : "s");
	fputc('\n', query->display.stream);
	return point_to(query, "This call", &found.slow, err) &&
	       (!found.typical.track || point_to(query, median, &found.typical, err));
}
