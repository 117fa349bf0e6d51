#include "output/commands/latency.h"

#include "base/cleanup.h"
#include "output/commands/next_command.h"
#include "output/commands/outside.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define BAR_COLUMNS 40

static bool write_figures(const struct tw_query *query, const struct tw_latency *latency,
			  struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .field = "function" },
		{ .field = "population" },
		{ "calls", "calls", TW_ALIGN_RIGHT },
		{ "min", "min", TW_ALIGN_RIGHT },
		{ "p50", "p50", TW_ALIGN_RIGHT },
		{ "p90", "p90", TW_ALIGN_RIGHT },
		{ "p99", "p99", TW_ALIGN_RIGHT },
		{ "p99_9", "p99.9", TW_ALIGN_RIGHT },
		{ "p99_99", "p99.99", TW_ALIGN_RIGHT },
		{ "max", "max", TW_ALIGN_RIGHT },
		{ "mean", "mean", TW_ALIGN_RIGHT },
		{ "stddev", "stddev", TW_ALIGN_RIGHT },
		{ .field = "uncertainty" },
		{ .field = "unit" },
		{ .field = "partial" },
	};
	const struct tw_distribution *distribution = &latency->distribution;
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(&query->display, columns, TW_COUNT(columns), query->unit, &table, err))
		return false;
	tw_table_function(table, latency->name);
	tw_table_text(table, latency->whole_run ? "run" : "snapshots");
	tw_table_count_at_least(table, distribution->calls, latency->losses);
	tw_table_time(table, distribution->min);
	for (enum tw_stat stat = TW_STAT_P50; stat <= TW_STAT_P99_99; stat++) {
		tw_time time;
		if (tw_table_known(table, tw_distribution_stat(distribution, stat, &time)))
			tw_table_time(table, time);
	}
	tw_table_time_at_least(table, distribution->max, latency->max_is_bound);
	tw_table_time(table, tw_time_round(distribution->mean));
	if (tw_table_known(table, distribution->calls > 1))
		tw_table_time(table, tw_time_round(distribution->stddev));
	tw_table_time(table, tw_time_round(distribution->uncertainty));
	tw_table_unit(table);
	tw_table_bool(table, latency->losses);
	return tw_table_end_row(table, err) && tw_table_finish(table, err);
}

// Even one call gets a sliver, as the rare ones matter most.
static void bar_cell(struct tw_table *table, uint64_t calls, uint64_t most)
{
	static const char *const eighths[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" };
	char bar[(BAR_COLUMNS + 1) * sizeof("█")], *end = bar;
	size_t length = (size_t)ceil((double)calls / (double)most * BAR_COLUMNS * 8);
	for (size_t i = 0; i < length / 8; i++)
		end = stpcpy(end, "█");
	stpcpy(end, eighths[length % 8]);
	tw_table_text(table, bar);
}

bool tw_show_histogram(const struct tw_display *display, const struct tw_distribution *distribution,
		       enum tw_unit unit, struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .title = "from" },
		{ .title = "below" },
		{ .title = "calls" },
		{ .title = "", .align = TW_ALIGN_LEFT },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(display, columns, TW_COUNT(columns), unit, &table, err))
		return false;
	struct tw_bins bins = tw_distribution_bins(distribution);
	uint64_t most = 1;
	for (size_t i = 0; i < bins.count; i++)
		most = TW_MAX(most, bins.calls[i]);
	tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	for (size_t i = 0; i < bins.count; i++) {
		tw_table_style(table, bins.calls[i] ? TW_STYLE_PLAIN : TW_STYLE_DIM);
		tw_table_time(table, bins.edges[i]);
		while (!bins.calls[i] && i + 1 < bins.count && !bins.calls[i + 1])
			i++;
		tw_table_time(table, bins.edges[i + 1]);
		tw_table_count(table, bins.calls[i]);
		bar_cell(table, bins.calls[i], most);
		if (!tw_table_end_row(table, err))
			return false;
	}
	return tw_table_finish(table, err);
}

static const char *remark_on(const struct tw_call *call)
{
	if (call->recorded)
		return call->span.flags & TW_SPAN_CUT ? "traced in part" : "timed by the trigger";
	if (tw_call_is_uncertain(call))
		return "uncertain";
	return call->span.flags & TW_SPAN_HAS_GAP ? "has-gap" : NULL;
}

static bool write_slowest(const struct tw_query *query, const struct tw_latency *latency,
			  struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .title = "slowest" },
		{ .title = "snapshot" },
		{ .title = "tid" },
		{ .title = "function", .align = TW_ALIGN_LEFT },
		{ .title = "captured", .align = TW_ALIGN_LEFT },
		{ .title = "note", .align = TW_ALIGN_LEFT },
		{ .title = "to see it", .align = TW_ALIGN_LEFT },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(&query->display, columns, TW_COUNT(columns), query->unit, &table, err))
		return false;
	tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	tw_vec_each(call, &latency->slowest) {
		tw_cleanup(tw_free) char *command = tw_command_for_call(query, call->span.id);
		if (!command)
			return tw_fail_memory(err);
		tw_table_format(table, "%s%s",
				call->recorded ? "" : tw_duration_mark(query, call->span.flags),
				tw_show_time(tw_call_time(call), query->unit).text);
		tw_table_id(table, call->track->snapshot + 1);
		tw_table_id(table, (uint32_t)call->track->thread->tid);
		if (tw_table_known(table, tw_func_is_pattern(query->filter.function)))
			tw_table_function(table,
					  tw_function_name(tw_timeline_functions(query->timeline),
							   call->span.function));
		tw_table_text(table, tw_captured_of(query->timeline, call));
		tw_table_text(table, remark_on(call));
		tw_table_text(table, command);
		if (!tw_table_end_row(table, err))
			return false;
	}
	return tw_table_finish(table, err);
}

static bool write_holds(const struct tw_query *query, const struct tw_latency *latency,
			struct tw_error *err)
{
	tw_vec_each(call, &latency->slowest) {
		struct tw_call_holds holds = tw_holds_in(query->timeline, call);
		if (!holds.held)
			continue;
		tw_cleanup(tw_buffer_free) struct tw_buffer text = { 0 };
		tw_say_holds(&text, holds);
		if (text.failed)
			return tw_fail_memory(err);
		tw_display_line(&query->display, TW_STYLE_DIM, "Call %" PRIu64 " %s.",
				call->span.id, text.data);
	}
	return true;
}

static void write_heading(const struct tw_query *query, const struct tw_latency *latency)
{
	tw_display_line(&query->display, TW_STYLE_BOLD, "%s: %s",
			tw_short_name(query->display.names, latency->name),
			!latency->whole_run     ? "the calls in the trace"
			: !latency->losses      ? "every call of the run"
			: query->filter.summary ? "every call that the summary saw"
						: "every call that the trigger timed");
	if (latency->whole_run && tw_func_is_pattern(latency->name))
		tw_display_line(&query->display, TW_STYLE_DIM,
				"The figures are of all these functions together.");
	tw_cleanup(tw_free) char *command =
		latency->timed_with ? tw_next_command("latency", latency->timed_with,
						      tw_timeline_recording(query->timeline)->path,
						      query->search)
				    : NULL;
	if (command)
		tw_display_line(&query->display, TW_STYLE_DIM,
				"The run was timed for all triggers together: %s", command);
	if (latency->cut && !latency->whole_run)
		tw_display_line(&query->display, TW_STYLE_DIM,
				"Left out: %s that the trace holds only in part.",
				tw_show_count(latency->cut).text);
	if (latency->cut && query->filter.summary)
		tw_display_line(&query->display, TW_STYLE_DIM,
				"Left out: %s that the summary saw only in part.",
				tw_show_count(latency->cut).text);
	if (latency->with_gaps && !latency->whole_run)
		tw_display_line(&query->display, TW_STYLE_DIM, "Timed across a gap: %s.",
				tw_show_count(latency->with_gaps).text);
	if (latency->uncertain && !latency->whole_run)
		tw_display_line(
			&query->display, TW_STYLE_DIM,
			"Uncertain, as one call may have returned in a gap and the next begun: %s.",
			tw_show_count(latency->uncertain).text);
	if (latency->distribution.uncertainty >= 1)
		tw_display_line(
			&query->display, TW_STYLE_DIM, "On average, a call is known to within ±%s.",
			tw_show_time(tw_time_round(latency->distribution.uncertainty), query->unit)
				.text);
	fputc('\n', query->display.stream);
}

bool tw_show_latency(const struct tw_query *query, const struct tw_latency *latency,
		     struct tw_error *err)
{
	if (!tw_query_is_text(query))
		return write_figures(query, latency, err);
	write_heading(query, latency);
	return write_figures(query, latency, err) &&
	       tw_show_histogram(&query->display, &latency->distribution, query->unit, err) &&
	       (!latency->slowest.len || write_slowest(query, latency, err)) &&
	       write_holds(query, latency, err);
}

bool tw_show_budget(const struct tw_query *query, const struct tw_latency *latency,
		    struct tw_budget budget)
{
	tw_time time = 0;
	enum tw_budget_verdict verdict = tw_budget_judge(latency, budget, &time);
	const char *stat = tw_stat_name(budget.stat);
	struct tw_shown value = tw_show_time(time, query->unit);
	struct tw_shown limit = tw_show_time(budget.limit, query->unit);
	FILE *notes = query->search->notes;
	fflush(query->display.stream);
	if (verdict == TW_BUDGET_EXCEEDED)
		tw_note(notes, "over budget: %s of %s is %s, which is more than %s", stat,
			latency->name, value.text, limit.text);
	else if (verdict == TW_BUDGET_TOO_FEW)
		tw_note(notes, "the budget for %s cannot be judged: that needs %s calls, not %s",
			stat, tw_show_count(tw_stat_one_in(budget.stat)).text,
			tw_show_count(latency->distribution.calls).text);
	else if (verdict == TW_BUDGET_PARTIAL)
		tw_note(notes,
			"the budget for %s cannot be judged, as calls are missing; under probes, --trigger FUNC --slowest 1 times them all",
			stat);
	else if (tw_query_is_text(query))
		tw_display_line(&query->display, TW_STYLE_GOOD, "Within budget: %s is %s, of %s%s.",
				stat, value.text, limit.text,
				latency->overwritten ? ", in the calls that the ring buffer held"
						     : "");
	return verdict == TW_BUDGET_MET;
}
