#include "output/commands/diff.h"

#include "base/buffer.h"
#include "base/cleanup.h"

#include <math.h>

static const char *const verdict_names[] = {
	[TW_VERDICT_SAME] = "same",         [TW_VERDICT_NOISE] = "noise",
	[TW_VERDICT_UNSURE] = "unsure",     [TW_VERDICT_SLOWER] = "slower",
	[TW_VERDICT_FASTER] = "faster",     [TW_VERDICT_APPEARED] = "appeared",
	[TW_VERDICT_VANISHED] = "vanished",
};

// The metric of the mean call.
static struct tw_shown show_call(const struct tw_comparison *diff,
				 const struct tw_comparison_row *row, enum tw_diff_side side)
{
	const struct tw_function_stats *stats = &row->sides[side];
	if (!stats->whole.count)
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
	if (isinf(change.high) && change.low < change.high)
		snprintf(shown.text, sizeof(shown.text), "any");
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
	if (tw_table_known(table, queries[TW_OLD].unit == queries[TW_NEW].unit))
		tw_table_format(table, "%s%s", new->self > old->self ? "+" : "",
				tw_show_time(new->self - old->self, queries->unit).text);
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
	tw_table_text(table, row->name);
}

static void field_cells(const struct tw_query *queries, struct tw_table *table,
			const struct tw_comparison_row *row)
{
	tw_table_text(table, row->name ? row->name : "[total]");
	tw_table_text(table, verdict_names[row->verdict]);
	tw_table_percent(table, row->change.value);
	tw_table_percent(table, row->change.low);
	tw_table_percent(table, row->change.high);
	for (enum tw_diff_side side = TW_OLD; side <= TW_NEW; side++) {
		const struct tw_function_stats *stats = &row->sides[side];
		enum tw_source source = tw_timeline_recording(queries[side].timeline)->setup.source;
		if (tw_table_known(table, row->name || queries->filter.function))
			tw_table_count(table, stats->calls);
		tw_table_real(table, stats->time / TW_TIME_SCALE, 3);
		tw_table_real(table,
			      tw_source_caps(source)->has_branches ? stats->instructions : NAN, 3);
		tw_table_time(table, stats->self);
		tw_table_text(table, tw_unit_name(queries[side].unit));
	}
}

static bool write_rows(const struct tw_query *queries, struct tw_comparison *diff,
		       struct tw_table *table, struct tw_error *err)
{
	bool text = tw_query_is_text(queries);
	size_t omitted = 0;
	if (!text) {
		field_cells(queries, table, &diff->total);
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
			field_cells(queries, table, row);
		if (!tw_table_end_row(table, err))
			return false;
	}
	if (omitted)
		tw_table_line(table, TW_STYLE_DIM,
			      "Left out: %s function%s with little or no change.",
			      tw_show_count(omitted).text, omitted == 1 ? "" : "s");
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
		{ .field = "new_unit" },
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
	tw_buffer_format(out, "%s: %s%s, was %s", function ? function : "Total",
			 show_call(diff, total, TW_NEW).text, function ? " per call" : "",
			 show_call(diff, total, TW_OLD).text);
	if (total->verdict == TW_VERDICT_UNSURE &&
	    (total->sides[TW_OLD].bound || total->sides[TW_NEW].bound))
		tw_buffer_format(out, ": a part cannot be compared with the whole");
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

bool tw_show_diff(const struct tw_query queries[2], const struct tw_diff_options *options,
		  bool *regressed, struct tw_error *err)
{
	tw_cleanup(tw_comparison_free) struct tw_comparison diff = {
		.timelines = { queries[TW_OLD].timeline, queries[TW_NEW].timeline },
		.filters = { &queries[TW_OLD].filter, &queries[TW_NEW].filter },
		.metric = options->metric,
	};
	if (!tw_comparison_build(&diff, err))
		return false;
	tw_cleanup(tw_buffer_free) struct tw_buffer answer = { 0 };
	describe_total(&diff, queries->filter.function, &answer);
	if (answer.failed)
		return tw_fail_memory(err);
	FILE *notes = queries->search->notes;
	if (diff.wrapped)
		tw_note(notes,
			"%s holds only the end of its run, so its total says little; compare per call with --function, or record with --full",
			diff.wrapped);
	if (diff.comparability.mismatch)
		note_mismatch(notes, &diff, options->gated);
	enum tw_gate gate = options->gated ? tw_comparison_gate(&diff, options->max_regression)
					   : TW_GATE_PASSED;
	*regressed = gate == TW_GATE_FAILED;
	if (gate == TW_GATE_MAYBE_NOISE)
		tw_note(notes,
			"the change is past --max-regression, but may be noise; record more calls, or use --source step, which has none");
	if (gate == TW_GATE_PARTIAL)
		tw_note(notes,
			"--max-regression cannot be judged on a total that is only a lower bound; compare per call with --function");
	if (*regressed)
		tw_note(notes, "regression of more than %g%%. %s", 100 * options->max_regression,
			answer.data);
	if (tw_query_is_text(queries)) {
		tw_display_line(&queries->display, TW_STYLE_BOLD, "%s.", answer.data);
		fputc('\n', queries->display.stream);
	}
	return write_table(queries, &diff, err);
}
