#include "output/top/tables.h"

#include "base/cleanup.h"
#include "output/commands/coverage.h"
#include "output/commands/latency.h"

#include <errno.h>
#include <math.h>

#define MAX_CALLERS 8

static struct tw_shown show_rate(const struct tw_activity *activity, uint64_t calls)
{
	double rate = (double)calls / activity->seconds;
	struct tw_shown shown = tw_show_count((uint64_t)llround(rate));
	if (calls && rate < 9.95)
		snprintf(shown.text, sizeof(shown.text), "%.1f", rate);
	return shown;
}

void tw_top_heading(const struct tw_display *display, const struct tw_top_subject *subject,
		    const struct tw_activity *activity)
{
	const struct tw_setup *setup = &subject->setup;
	const struct tw_summary *summary = &activity->until->summary;
	bool patches = tw_source_caps(setup->source)->patches_code;
	tw_display_line(display, TW_STYLE_BOLD,
			"%.1f s to %.1f s: %s calls a second, %s in all. %s",
			activity->from->seconds, activity->until->seconds,
			show_rate(activity, activity->calls).text,
			tw_show_time(activity->busy, summary->unit).text,
			setup->command ? setup->command : "");
	tw_display_line(display, TW_STYLE_DIM, "Source: %s. Clock: %s.%s",
			tw_source_name(setup->source),
			tw_setup_clock_description(setup, summary->unit),
			summary->unit != TW_UNIT_NS ? ""
			: summary->knows_off_cpu    ? " Self is time on the CPU."
						    : " Self may include waits.");
	if (activity->dropped)
		tw_display_line(
			display, TW_STYLE_DIM,
			"Dropped by --max-overhead %g: %s function%s, whose time counts as the caller's.",
			100 * subject->max_overhead, tw_show_count(activity->dropped).text,
			activity->dropped == 1 ? "" : "s");
	if (activity->has_gaps)
		tw_display_line(display, TW_STYLE_BAD,
				"The trace has gaps, so counts are lower bounds.");
	if (!activity->busy && !activity->calls)
		tw_display_line(display, TW_STYLE_DIM, "Nothing was seen: the program is idle%s.",
				activity->dropped ? ", or runs only dropped functions"
				: patches         ? ", or calls no function that has probes"
						  : "");
}

bool tw_top_table_open(const struct tw_display *display, enum tw_unit unit,
		       enum tw_activity_order order, struct tw_table **out, struct tw_error *err)
{
	// The titles are as wide as most cells, so that columns stay in place from table to table.
#define TITLE(padding, name, by) (order == (by) ? padding "▼" name : padding " " name)
	const struct tw_column columns[] = {
		{ .field = "time" },
		{ .field = "interval" },
		{ .field = "function" },
		{ .field = "image" },
		{ .field = "calls" },
		{ "share", "     %", TW_ALIGN_RIGHT },
		{ "self", TITLE("    ", "self", TW_BY_SELF), TW_ALIGN_RIGHT },
		{ "calls_per_second", TITLE("  ", "calls/s", TW_BY_CALLS), TW_ALIGN_RIGHT },
		{ "p50", TITLE("   ", "p50", TW_BY_P50), TW_ALIGN_RIGHT },
		{ "p99", TITLE("   ", "p99", TW_BY_P99), TW_ALIGN_RIGHT },
		{ "max", TITLE("   ", "max", TW_BY_MAX), TW_ALIGN_RIGHT },
		{ NULL, order == TW_BY_NAME ? "▲function" : "function", TW_ALIGN_LEFT },
		{ .field = "unit" },
		{ .field = "partial" },
		{ .field = "dropped" },
	};
#undef TITLE
	return tw_table_open(display, columns, TW_COUNT(columns), unit, out, err);
}

// Text would leave out a column that has only empty cells.
static bool has_value(struct tw_table *table, bool text, bool known)
{
	if (!known)
		tw_table_text(table, text ? "-" : NULL);
	return known;
}

bool tw_top_table_row(const struct tw_display *display, struct tw_table *table,
		      const struct tw_activity *activity, const struct tw_activity_row *row,
		      struct tw_error *err)
{
	bool text = display->format == TW_FORMAT_TEXT, unseen = row->idle && row->live.dropped;
	tw_table_style(table, row->idle ? TW_STYLE_DIM : tw_function_style(row->function));
	tw_table_real(table, activity->until->seconds, 3);
	tw_table_real(table, activity->seconds, 3);
	tw_table_text(table, row->live.name);
	tw_table_text(table, row->live.image);
	if (tw_table_known(table, !unseen))
		tw_table_count(table, row->calls);
	if (has_value(table, text, !unseen && activity->busy))
		tw_table_percent(table, (double)row->self / (double)activity->busy);
	if (has_value(table, text, !unseen))
		tw_table_time_at_least(table, row->self, row->partial);
	if (text)
		tw_table_text(
			table,
			unseen ? "dropped"
			       : tw_show_bound(show_rate(activity, row->calls), row->partial).text);
	else
		tw_table_real(table, unseen ? NAN : (double)row->calls / activity->seconds, 3);
	const tw_time times[] = { row->p50, row->p99, row->max };
	for (size_t i = 0; i < TW_COUNT(times); i++)
		if (has_value(table, text, times[i] != TW_NO_TIME))
			tw_table_time(table, times[i]);
	tw_table_function(table, row->live.name);
	tw_table_unit(table);
	tw_table_bool(table, row->partial);
	tw_table_bool(table, row->live.dropped);
	return tw_table_end_row(table, err);
}

static bool write_callers(const struct tw_display *display, const struct tw_activity *activity,
			  const struct tw_activity_row *row, struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .title = "    total" },
		{ .title = "   calls/s" },
		{ .title = "caller", .align = TW_ALIGN_LEFT },
	};
	tw_cleanup(tw_vec_free) tw_edges callers = { 0 };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_activity_callers(activity, row->function, &callers, err) ||
	    !tw_table_open(display, columns, TW_COUNT(columns), activity->until->summary.unit,
			   &table, err))
		return false;
	tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	for (size_t i = 0; i < TW_MIN(callers.len, MAX_CALLERS); i++) {
		const struct tw_edge *edge = &callers.items[i];
		tw_table_time_at_least(table, edge->total, row->partial);
		tw_table_text(table,
			      tw_show_bound(show_rate(activity, edge->calls), row->partial).text);
		tw_table_function(table,
				  edge->caller == TW_NO_CALLER
					  ? "[not seen]"
					  : activity->until->functions.items[edge->caller].name);
		if (!tw_table_end_row(table, err))
			return false;
	}
	if (callers.len > MAX_CALLERS)
		tw_table_line(table, TW_STYLE_DIM, "And %zu more.", callers.len - MAX_CALLERS);
	return tw_table_finish(table, err);
}

bool tw_top_details(const struct tw_display *display, const struct tw_activity *activity,
		    const struct tw_activity_row *row, struct tw_error *err)
{
	tw_cleanup(tw_distribution_free) struct tw_distribution calls = { 0 };
	if (!tw_activity_distribution(activity, row, &calls, err) ||
	    (!row->idle && !write_callers(display, activity, row, err)))
		return false;
	if (row->live.dropped)
		tw_display_line(display, TW_STYLE_DIM,
				"These are its calls from before it was dropped.");
	else if (!calls.calls)
		tw_display_line(display, TW_STYLE_DIM, "None of its calls ended in this time.");
	return !calls.calls ||
	       tw_show_histogram(display, &calls, activity->until->summary.unit, err);
}

bool tw_top_log_add(struct tw_top_log *log, const struct tw_top_subject *subject,
		    const struct tw_activity *activity, struct tw_error *err)
{
	const struct tw_display *display = &log->display;
	bool text = display->format == TW_FORMAT_TEXT;
	if (text)
		tw_top_heading(display, subject, activity);
	if (!log->table && !tw_top_table_open(display, activity->until->summary.unit,
					      TW_ACTIVITY_ORDERS, &log->table, err))
		return false;
	for (size_t i = 0; i < TW_MIN(activity->rows.len, log->limit); i++) {
		const struct tw_activity_row *row = &activity->rows.items[i];
		if ((!row->idle || row->live.dropped) &&
		    !tw_top_table_row(display, log->table, activity, row, err))
			return false;
	}
	if (!(text ? tw_top_log_finish(log, err) : tw_table_flush(log->table, err)))
		return false;
	if (text)
		fputc('\n', display->stream);
	return !fflush(display->stream) ||
	       (errno == EPIPE ? tw_stop(err) : tw_fail_errno(err, "cannot write the results"));
}

bool tw_top_log_finish(struct tw_top_log *log, struct tw_error *err)
{
	tw_cleanup(tw_table_destroy) struct tw_table *table = tw_take(log->table);
	return !table || tw_table_finish(table, err);
}
