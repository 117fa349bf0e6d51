#include "output/commands/diff.h"

#include "analysis/diff/fewer_calls.h"
#include "base/buffer.h"
#include "base/cleanup.h"

#include <math.h>

static const char *const verdict_names[] = {
	[TW_VERDICT_SAME] = "same",         [TW_VERDICT_NOISE] = "noise",
	[TW_VERDICT_UNSURE] = "unsure",     [TW_VERDICT_SLOWER] = "slower",
	[TW_VERDICT_FASTER] = "faster",     [TW_VERDICT_APPEARED] = "appeared",
	[TW_VERDICT_VANISHED] = "vanished",
};

// The metric of the mean call, or for the total, the comparison's statistic.
static struct tw_shown show_call(const struct tw_comparison *diff,
				 const struct tw_comparison_row *row, enum tw_diff_side side)
{
	const struct tw_function_stats *stats = &row->sides[side];
	if (isnan(diff->metric == TW_METRIC_TIME ? stats->time : stats->instructions))
		return (struct tw_shown){ "" };
	if (diff->metric == TW_METRIC_TIME)
		return tw_show_bound(tw_show_time(tw_time_round(stats->time),
						  tw_timeline_unit(diff->timelines[side])),
				     stats->bound);
	return tw_show_bound(tw_show_time(tw_time_round(stats->instructions * TW_TIME_SCALE),
					  TW_UNIT_INSTRUCTIONS),
			     stats->bound);
}

static struct tw_shown show_interval(struct tw_change change)
{
	struct tw_shown shown = { "" };
	if (isinf(change.high) && change.low <= -1)
		snprintf(shown.text, sizeof(shown.text), "any");
	else if (isinf(change.high) && change.low < change.high)
		snprintf(shown.text, sizeof(shown.text), "%+.1f%% or more", 100 * change.low);
	else if (change.low < change.high)
		snprintf(shown.text, sizeof(shown.text), "%+.1f%% to %+.1f%%", 100 * change.low,
			 100 * change.high);
	return shown;
}

static void text_cells(const struct tw_query *queries, struct tw_comparison *diff,
		       struct tw_table *table, const struct tw_comparison_row *row)
{
	static const enum tw_style styles[] = { [TW_VERDICT_NOISE] = TW_STYLE_DIM,
						[TW_VERDICT_UNSURE] = TW_STYLE_DIM,
						[TW_VERDICT_SLOWER] = TW_STYLE_BAD,
						[TW_VERDICT_FASTER] = TW_STYLE_GOOD,
						[TW_VERDICT_VANISHED] = TW_STYLE_PLAIN };
	const struct tw_function_stats *old = &row->sides[TW_OLD], *new = &row->sides[TW_NEW];
	tw_table_style(table, styles[row->verdict]);
	tw_time moved = tw_comparison_self_change(diff, row);
	if (tw_table_known(table,
			   queries[TW_OLD].unit == queries[TW_NEW].unit && !diff->unequal_work))
		tw_table_format(table, "%s%s", moved > 0 ? "+" : "",
				tw_show_time(moved, queries->unit).text);
	tw_table_count_at_least(table, old->calls, old->partial);
	tw_table_count_at_least(table, new->calls, new->partial);
	for (enum tw_diff_side side = TW_OLD; side <= TW_NEW; side++)
		tw_table_real(table, row->sides[side].instructions, 0);
	tw_table_text(table, show_call(diff, row, TW_OLD).text);
	tw_table_text(table, show_call(diff, row, TW_NEW).text);
	if (tw_table_known(table, isfinite(row->change.value)))
		tw_table_format(table, "%+.1f%%", 100 * row->change.value);
	tw_table_text(table, show_interval(row->change).text);
	if (tw_comparison_is_inlined(diff, row))
		tw_table_text(table, row->verdict == TW_VERDICT_VANISHED
					     ? "vanished (inlined)"
					     : "appeared (was inlined)");
	else
		tw_table_text(table, verdict_names[row->verdict]);
	tw_table_function(table, row->name);
}

static bool is_divided(const struct tw_comparison *diff)
{
	return diff->divisors[TW_OLD] != diff->divisors[TW_NEW];
}

static bool compares_summaries(const struct tw_comparison *diff)
{
	return diff->filters[TW_OLD]->summary && diff->filters[TW_NEW]->summary;
}

static void field_cells(const struct tw_query *queries, const struct tw_comparison *diff,
			struct tw_table *table, const struct tw_comparison_row *row)
{
	tw_table_text(table, row->name ? row->name : "[total]");
	tw_table_text(table, verdict_names[row->verdict]);
	tw_table_percent(table, row->change.value);
	tw_table_percent(table, row->change.low);
	tw_table_percent(table, row->change.high);
	for (enum tw_diff_side side = TW_OLD; side <= TW_NEW; side++) {
		const struct tw_function_stats *stats = &row->sides[side];
		enum tw_source source = tw_timeline_recording(queries[side].timeline)->setup.source;
		if (tw_table_known(table,
				   row->name || queries->filter.function || is_divided(diff)))
			tw_table_count(table, stats->calls);
		tw_table_real(table, stats->time / TW_TIME_SCALE, 3);
		tw_table_real(table,
			      tw_source_caps(source)->has_branches ? stats->instructions : NAN, 3);
		tw_table_time(table, stats->self);
		tw_table_text(table, tw_unit_name(queries[side].unit));
	}
	tw_table_text(table, tw_stat_name(row->by_stat ? diff->stat : TW_STAT_MEAN));
	tw_table_text(table, (row->by_stat && diff->whole_run) || compares_summaries(diff)
				     ? "run"
				     : "snapshots");
}

static bool write_rows(const struct tw_query *queries, struct tw_comparison *diff,
		       struct tw_table *table, struct tw_error *err)
{
	bool text = tw_query_is_text(queries);
	size_t omitted = 0;
	static const char *const spare[] = { "old insn",     "new insn",
					     "99% interval", "old per call",
					     "new per call", "old calls",
					     "new calls",    NULL };
	tw_table_spare_columns(table, spare);
	// The display's names are those of the old recording alone.
	tw_vec_each(row, &diff->functions)
		if (queries->display.names)
			tw_short_names_add(queries->display.names, row->name);
	if (!text) {
		field_cells(queries, diff, table, &diff->total);
		if (!tw_table_end_row(table, err))
			return false;
	}
	tw_vec_each(row, &diff->functions) {
		if (text && !row->notable) {
			omitted++;
			continue;
		}
		if (text)
			text_cells(queries, diff, table, row);
		else
			field_cells(queries, diff, table, row);
		if (!tw_table_end_row(table, err))
			return false;
	}
	if (omitted)
		tw_table_line(table, TW_STYLE_DIM, "Left out: %s function%s with %s.",
			      tw_show_count(omitted).text, omitted == 1 ? "" : "s",
			      diff->unequal_work ? "no proven change" : "little or no change");
	return true;
}

static bool write_table(const struct tw_query *queries, struct tw_comparison *diff,
			struct tw_error *err)
{
	bool counts = diff->metric == TW_METRIC_TIME && tw_instructions_title(&queries[TW_OLD]) &&
		      tw_instructions_title(&queries[TW_NEW]);
	const struct tw_column titles[] = {
		{ .title = "self change" },
		{ .title = "old calls" },
		{ .title = "new calls" },
		{ .title = counts ? "old insn" : NULL },
		{ .title = counts ? "new insn" : NULL },
		{ .title = "old per call" },
		{ .title = "new per call" },
		{ .title = "change" },
		{ .title = "99% interval" },
		{ NULL, "status", TW_ALIGN_LEFT },
		{ NULL, "function", TW_ALIGN_LEFT },
	};
	static const struct tw_column fields[] = {
		{ .field = "function" },         { .field = "status" },
		{ .field = "change" },           { .field = "change_min" },
		{ .field = "change_max" },       { .field = "old_calls" },
		{ .field = "old_per_call" },     { .field = "old_instructions" },
		{ .field = "old_self" },         { .field = "old_unit" },
		{ .field = "new_calls" },        { .field = "new_per_call" },
		{ .field = "new_instructions" }, { .field = "new_self" },
		{ .field = "new_unit" },         { .field = "stat" },
		{ .field = "population" },
	};
	bool text = tw_query_is_text(queries);
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	return tw_query_table(queries, text ? titles : fields,
			      text ? TW_COUNT(titles) : TW_COUNT(fields), &table, err) &&
	       tw_table_finish_after(table, write_rows(queries, diff, table, err), err);
}

static void describe_total(const struct tw_comparison *diff, const char *function,
			   struct tw_buffer *out)
{
	const struct tw_comparison_row *total = &diff->total;
	struct tw_shown old = show_call(diff, total, TW_OLD), new = show_call(diff, total, TW_NEW);
	const char *stat = tw_stat_name(diff->stat);
	if (diff->unequal_work) {
		tw_buffer_format(out, "Total: no verdict, as the two are not of equal work");
		return;
	}
	if (!*old.text || !*new.text) {
		tw_buffer_format(out, "%s: no verdict, as there are too few calls for a %s",
				 function, stat);
		return;
	}
	if (diff->stat != TW_STAT_MEAN)
		tw_buffer_format(out, "%s: %s is %s, was %s", function, stat, new.text, old.text);
	else
		tw_buffer_format(out, "%s: %s%s, was %s", function ? function : "Total", new.text,
				 function           ? " per call"
				 : is_divided(diff) ? " per region"
						    : "",
				 old.text);
	if (total->verdict == TW_VERDICT_UNSURE &&
	    (total->sides[TW_OLD].bound || total->sides[TW_NEW].bound))
		tw_buffer_format(out, ": a part cannot be compared with the whole");
	if (isinf(total->change.value))
		tw_buffer_format(out, ": %s", verdict_names[total->verdict]);
	if (!isfinite(total->change.value))
		return;
	double percent = 100 * total->change.value;
	if (total->verdict == TW_VERDICT_SAME)
		tw_buffer_format(out, ": no change");
	else if (total->verdict == TW_VERDICT_NOISE)
		tw_buffer_format(out, ": %+.1f%%, which is noise", percent);
	else if (total->verdict == TW_VERDICT_UNSURE)
		tw_buffer_format(out, ": %+.1f%%, from too few calls to tell it from noise",
				 percent);
	else
		tw_buffer_format(out, ": %.*f%% %s", fabs(percent) < 0.1 ? 4 : 1, fabs(percent),
				 verdict_names[total->verdict]);
	if (total->change.low < total->change.high && isfinite(total->change.high))
		tw_buffer_format(out, " (%s, with %d%% confidence)",
				 show_interval(total->change).text, TW_CONFIDENCE);
}

static void note_mismatch(FILE *notes, const struct tw_comparison *diff, bool gated)
{
	static const char *const reasons[] = {
		[TW_MISMATCH_SOURCE] = "their sources differ: ",
		[TW_MISMATCH_CLOCK] = "only one has a real clock",
		[TW_MISMATCH_TIMING] = "they were recorded with ",
		[TW_MISMATCH_PROBE] = "they have different probes: only one has a probe on ",
		[TW_MISMATCH_IMAGES] = "they have probes in different images",
	};
	enum tw_mismatch mismatch = diff->comparability.mismatch;
	char settings[64] = "";
	if (mismatch == TW_MISMATCH_SOURCE)
		snprintf(settings, sizeof(settings), "%s and %s",
			 tw_source_name(
				 tw_timeline_recording(diff->timelines[TW_OLD])->setup.source),
			 tw_source_name(
				 tw_timeline_recording(diff->timelines[TW_NEW])->setup.source));
	if (mismatch == TW_MISMATCH_TIMING)
		snprintf(settings, sizeof(settings), "--timing %s and --timing %s",
			 tw_timing_name(diff->comparability.old_timing),
			 tw_timing_name(diff->comparability.new_timing));
	tw_note(notes, "the recordings cannot be compared fairly%s: %s%s",
		gated ? ", so --max-regression is not applied" : "", reasons[mismatch],
		mismatch == TW_MISMATCH_PROBE ? diff->comparability.function : settings);
}

static void note_unequal_work(FILE *notes, const struct tw_comparison *diff)
{
	static const char *const holds[] = {
		[TW_EXTENT_RUN] = "a whole run",
		[TW_EXTENT_REGIONS] = "only regions",
		[TW_EXTENT_TO_MARK] = "the run up to the last of its own snapshots",
		[TW_EXTENT_WRAPPED] = "only what fitted in its ring buffer",
		[TW_EXTENT_HISTORY] = "only what came before its trigger",
		[TW_EXTENT_STOPPED] = "a run that was cut short",
		[TW_EXTENT_WINDOW] = "more than was selected",
	};
	const char *remedy = "compare per call with --function, or record whole runs with --full";
	const char *old = holds[diff->extents[TW_OLD].kind],
		   *new = holds[diff->extents[TW_NEW].kind];
	if (old == new)
		tw_note(notes, "the totals cannot be compared, as each recording holds %s; %s", old,
			remedy);
	else
		tw_note(notes,
			"the totals cannot be compared, as the old recording holds %s, and the new one %s; %s",
			old, new, remedy);
}

static void note_fewer_calls(FILE *notes, const struct tw_comparison *diff)
{
	const struct tw_comparison_row *row = tw_fewer_slower_calls(diff);
	if (row)
		tw_note(notes,
			"%s is %.0f%% slower per call, but has %s calls in place of %s; if the runs had different work to do, compare per call with --function",
			row->name, 100 * row->change.value,
			tw_show_count(row->sides[TW_NEW].calls).text,
			tw_show_count(row->sides[TW_OLD].calls).text);
}

static void note_gate(FILE *notes, enum tw_gate gate)
{
	static const char *const reasons[] = {
		[TW_GATE_UNEQUAL_WORK] = "on totals of unequal work",
		[TW_GATE_PARTIAL] =
			"on a total that is only a lower bound; compare per call with --function",
		[TW_GATE_TOO_FEW] =
			"on so few calls; record more, or use --source step, which has no noise",
		[TW_GATE_MAYBE_NOISE] =
			"as the change is past it, but may be noise; record more calls, compare --stat p50 of a --function, or use --source step, which has none",
		[TW_GATE_TOO_WIDE] =
			"as the noise could hide a much larger change; record more calls, compare --stat p50 of a --function, or use --source step, which has none",
		[TW_GATE_OUTLIERS] =
			"as the mean is past it with its outliers, which may be preemptions; compare --stat p50 or p99, or use --source step",
	};
	if (reasons[gate])
		tw_note(notes, "--max-regression cannot be judged %s", reasons[gate]);
}

// Says which calls the answer and the table are of, where that is not plain.
static void write_basis(const struct tw_display *display, const struct tw_comparison *diff,
			enum tw_unit unit)
{
	const struct tw_function_stats *old = &diff->total.sides[TW_OLD],
				       *new = &diff->total.sides[TW_NEW];
	const char *function = diff->filters[TW_OLD]->function;
	if (diff->whole_run || is_divided(diff))
		tw_display_line(display, TW_STYLE_DIM, "From %s %s, against %s%s.",
				tw_show_count(new->calls).text, function ? "calls" : "regions",
				tw_show_count(old->calls).text,
				diff->whole_run ? ": every call of each run" : "");
	if (old->with_outliers > old->time * 1.01 || new->with_outliers > new->time * 1.01)
		tw_display_line(display, TW_STYLE_DIM,
				"Outliers are left out. With them it is %s, and was %s.",
				tw_show_time(tw_time_round(new->with_outliers), unit).text,
				tw_show_time(tw_time_round(old->with_outliers), unit).text);
	if (diff->total.by_stat && diff->functions.len > 1)
		tw_display_line(display, TW_STYLE_DIM, "Callees and self times are means%s.",
				compares_summaries(diff) ? "" : ", and of the trace alone");
	if (is_divided(diff))
		tw_display_line(display, TW_STYLE_DIM, "Self change is for one %s%s.",
				function ? "call of " : "region", function ? function : "");
}

bool tw_show_diff(const struct tw_query queries[2], const struct tw_diff_options *options,
		  struct tw_diff_result *out, struct tw_error *err)
{
	tw_cleanup(tw_comparison_free) struct tw_comparison diff = {
		.timelines = { queries[TW_OLD].timeline, queries[TW_NEW].timeline },
		.filters = { &queries[TW_OLD].filter, &queries[TW_NEW].filter },
		.metric = options->metric,
		.stat = options->stat,
	};
	if (!tw_comparison_read(&diff, err))
		return false;
	tw_comparison_judge(&diff);
	tw_cleanup(tw_buffer_free) struct tw_buffer answer = { 0 };
	describe_total(&diff, queries->filter.function, &answer);
	if (answer.failed)
		return tw_fail_memory(err);
	FILE *notes = queries->search->notes;
	if (diff.unequal_work)
		note_unequal_work(notes, &diff);
	if (diff.comparability.mismatch)
		note_mismatch(notes, &diff, options->gated);
	note_fewer_calls(notes, &diff);
	out->gate = options->gated ? tw_gate_judge(&diff, options->max_regression) : TW_GATE_PASSED;
	out->whole_run = diff.whole_run;
	note_gate(notes, out->gate);
	if (out->gate == TW_GATE_FAILED)
		tw_note(notes, "regression of more than %g%%. %s", 100 * options->max_regression,
			answer.data);
	if (tw_query_is_text(queries)) {
		tw_display_line(&queries->display, TW_STYLE_BOLD, "%s.", answer.data);
		write_basis(&queries->display, &diff, queries->unit);
		fputc('\n', queries->display.stream);
	}
	return write_table(queries, &diff, err);
}
