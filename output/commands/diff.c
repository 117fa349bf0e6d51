/* diff.c: shows what changed between two recordings, and whether that is a regression. */
#include "output/commands/diff.h"

#include "analysis/diff/comparability.h"
#include "analysis/profile/coverage.h"
#include "base/cleanup.h"

#include <math.h>
#include <string.h>

// Seeking a function among inlined copies reads all of an image's debug info.
#define MOST_SOUGHT 20
// Text shows a change that may be noise only if it is more than one such part of the total.
#define NOTABLE_PART 200

struct diff {
	const struct tw_query *queries;
	struct tw_comparison comparison;
	struct tw_buffer unfair;
	bool by_call, same_unit;
	size_t sought;
};

static void free_diff(struct diff *diff)
{
	tw_comparison_free(&diff->comparison);
	tw_buffer_free(&diff->unfair);
}

static const struct tw_recording *recording_of(const struct diff *diff, enum tw_age age)
{
	return tw_timeline_recording(diff->queries[age].timeline);
}

static bool counts_instructions(const struct diff *diff, enum tw_age age)
{
	return tw_source_caps(recording_of(diff, age)->setup.source)->has_branches;
}

static bool compare(struct diff *diff, struct tw_error *err)
{
	struct tw_comparison *comparison = &diff->comparison;
	struct tw_method method = { diff->by_call, .stepped = true };
	for (enum tw_age age = TW_OLD; age <= TW_NEW; age++) {
		const struct tw_query *query = &diff->queries[age];
		const char *path = recording_of(diff, age)->path;
		if (comparison->metric == TW_METRIC_INSTRUCTIONS && !counts_instructions(diff, age))
			return tw_fail(err, TW_UNAVAILABLE,
				       "record with --source step or --source pt",
				       "%s is from probes, which count no instructions", path);
		if (!tw_comparison_add(comparison, age, query->timeline, &query->filter, err))
			return false;
		if (!comparison->total.sides[age].whole.count)
			return tw_fail(
				err, TW_NOT_FOUND, "'tickwise report' lists the functions that ran",
				"%s holds no whole call of %s", path, query->filter.function);
		method.stepped &= !tw_source_caps(recording_of(diff, age)->setup.source)->has_time;
		method.probed |= !counts_instructions(diff, age);
	}
	method.timed = comparison->metric == TW_METRIC_TIME && diff->queries->unit == TW_UNIT_NS;
	tw_comparison_judge(comparison, method);
	return true;
}

// Nanoseconds cannot be set against instructions.
static void forget_change(struct tw_compared *row)
{
	row->change = (struct tw_change){ NAN, NAN, NAN };
	if (row->verdict != TW_VERDICT_APPEARED && row->verdict != TW_VERDICT_VANISHED)
		row->verdict = TW_VERDICT_UNSURE;
}

static double per_call(const struct tw_measured *measured, double sum)
{
	return sum / (double)measured->whole.count;
}

// The metric of one call, for people.
static struct tw_shown show_call(const struct diff *diff, const struct tw_compared *row,
				 enum tw_age age)
{
	const struct tw_measured *measured = &row->sides[age];
	if (!measured->whole.count)
		return (struct tw_shown){ "" };
	if (diff->comparison.metric == TW_METRIC_TIME)
		return tw_show_time(tw_time_round(per_call(measured, measured->time)),
				    diff->queries[age].unit);
	return tw_show_time(
		tw_time_round(per_call(measured, measured->instructions) * TW_TIME_SCALE),
		TW_UNIT_INSTRUCTIONS);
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

static bool ran_in(const struct diff *diff, enum tw_age age, const char *file_name)
{
	tw_vec_each(object, &recording_of(diff, age)->objects)
		if (!strcmp(basename((*object)->name), file_name))
			return true;
	return false;
}

// Whether a function that only one recording calls is inlined in the other's build of its image.
static bool is_inlined(struct diff *diff, const struct tw_compared *row)
{
	enum tw_age has = row->verdict == TW_VERDICT_VANISHED ? TW_OLD : TW_NEW;
	if (!row->sides[has].image || diff->queries->filter.inlined ||
	    diff->sought++ >= MOST_SOUGHT)
		return false;
	const char *own = basename(tw_image_name(row->sides[has].image));
	// Only the program itself is likely to have a new name, and it is among the first mapped.
	bool renamed = !ran_in(diff, !has, own);
	const struct tw_recording *recording = recording_of(diff, !has);
	size_t count =
		renamed ? TW_MIN(recording->objects.len, MOST_SOUGHT) : recording->objects.len;
	for (struct tw_object *const *object = recording->objects.items; count--; object++) {
		const char *other = basename((*object)->name);
		if ((*object)->anonymous ||
		    (renamed ? ran_in(diff, has, other) : strcmp(other, own) != 0))
			continue;
		struct tw_image *image = (*object)->load(*object);
		tw_cleanup(tw_vec_free) tw_addresses copies = { 0 };
		struct tw_error ignored;
		if (image && tw_image_find_inlined(image, row->name, &copies, &ignored) &&
		    copies.len)
			return true;
	}
	return false;
}

static const char *verdict_text(struct diff *diff, const struct tw_compared *row)
{
	if (row->verdict == TW_VERDICT_VANISHED && is_inlined(diff, row))
		return "vanished (inlined)";
	if (row->verdict == TW_VERDICT_APPEARED && is_inlined(diff, row))
		return "appeared (was inlined)";
	return tw_verdict_name(row->verdict);
}

static void text_cells(struct diff *diff, struct tw_table *table, const struct tw_compared *row)
{
	static const enum tw_style styles[] = { [TW_VERDICT_NOISE] = TW_STYLE_DIM,
						[TW_VERDICT_UNSURE] = TW_STYLE_DIM,
						[TW_VERDICT_SLOWER] = TW_STYLE_BAD,
						[TW_VERDICT_FASTER] = TW_STYLE_GOOD,
						[TW_VERDICT_VANISHED] = TW_STYLE_PLAIN };
	const struct tw_measured *old = &row->sides[TW_OLD], *new = &row->sides[TW_NEW];
	tw_table_style(table, styles[row->verdict]);
	if (diff->same_unit)
		tw_table_format(table, "%s%s", new->self > old->self ? "+" : "",
				tw_show_time(new->self - old->self, diff->queries->unit).text);
	else
		tw_table_null(table);
	tw_table_count(table, old->calls);
	tw_table_count(table, new->calls);
	for (enum tw_age age = TW_OLD; age <= TW_NEW; age++)
		tw_table_real(table, per_call(&row->sides[age], row->sides[age].instructions), 0);
	tw_table_text(table, show_call(diff, row, TW_OLD).text);
	tw_table_text(table, show_call(diff, row, TW_NEW).text);
	if (isfinite(row->change.value))
		tw_table_format(table, "%+.1f%%", 100 * row->change.value);
	else
		tw_table_null(table);
	tw_table_text(table, show_interval(row->change).text);
	tw_table_text(table, verdict_text(diff, row));
	tw_table_text(table, row->name);
}

static void field_cells(const struct diff *diff, struct tw_table *table,
			const struct tw_compared *row)
{
	bool is_total = row == &diff->comparison.total;
	tw_table_text(table, is_total ? "[total]" : row->name);
	tw_table_text(table, tw_verdict_name(row->verdict));
	tw_table_percent(table, row->change.value);
	tw_table_percent(table, row->change.low);
	tw_table_percent(table, row->change.high);
	for (enum tw_age age = TW_OLD; age <= TW_NEW; age++) {
		const struct tw_measured *side = &row->sides[age];
		if (is_total && !diff->by_call)
			tw_table_null(table);
		else
			tw_table_count(table, side->calls);
		tw_table_real(table, per_call(side, side->time) / TW_TIME_SCALE, 3);
		tw_table_real(table,
			      counts_instructions(diff, age) ? per_call(side, side->instructions)
							     : NAN,
			      3);
		tw_table_time(table, side->self);
		tw_table_text(table, tw_unit_name(diff->queries[age].unit));
	}
}

static bool is_notable(const struct diff *diff, const struct tw_compared *row)
{
	const struct tw_measured *old = &row->sides[TW_OLD], *new = &row->sides[TW_NEW];
	if (row->verdict >= TW_VERDICT_SLOWER || old->calls != new->calls)
		return true;
	return llabs(new->self - old->self) >
	       diff->comparison.total.sides[TW_OLD].self / NOTABLE_PART;
}

static bool write_rows(struct diff *diff, struct tw_table *table, struct tw_error *err)
{
	const struct tw_query *query = diff->queries;
	bool text = tw_query_is_text(query);
	size_t unchanged = 0;
	if (!text) {
		field_cells(diff, table, &diff->comparison.total);
		if (!tw_table_end_row(table, err))
			return false;
	}
	tw_vec_each(row, &diff->comparison.functions) {
		if (text && !is_notable(diff, row)) {
			unchanged++;
			continue;
		}
		if (text)
			text_cells(diff, table, row);
		else
			field_cells(diff, table, row);
		if (!tw_table_end_row(table, err))
			return false;
	}
	if (unchanged)
		tw_table_line(table, TW_STYLE_DIM,
			      "Left out: %s function%s with little or no change.",
			      tw_show_count(unchanged).text, unchanged == 1 ? "" : "s");
	return true;
}

static bool write_table(struct diff *diff, struct tw_error *err)
{
	bool counts = diff->comparison.metric == TW_METRIC_TIME &&
		      tw_instructions_title(&diff->queries[TW_OLD]) &&
		      tw_instructions_title(&diff->queries[TW_NEW]);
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
	bool text = tw_query_is_text(diff->queries);
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	return tw_query_table(diff->queries, text ? titles : fields,
			      text ? TW_COUNT(titles) : TW_COUNT(fields), &table, err) &&
	       tw_table_finish_after(table, write_rows(diff, table, err), err);
}

static void describe_total(const struct diff *diff, struct tw_buffer *out)
{
	const struct tw_compared *total = &diff->comparison.total;
	tw_buffer_format(out, "%s: %s%s, was %s",
			 diff->by_call ? diff->queries->filter.function : "Total",
			 show_call(diff, total, TW_NEW).text, diff->by_call ? " per call" : "",
			 show_call(diff, total, TW_OLD).text);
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
				 tw_verdict_name(total->verdict));
	if (total->change.low < total->change.high && isfinite(total->change.high))
		tw_buffer_format(out, " (%s, with %d%% confidence)",
				 show_interval(total->change).text, TW_CONFIDENCE);
}

// A ring that has wrapped is equally full whatever the program does, so its total says little.
static bool warn_of_partial_totals(const struct diff *diff, FILE *notes, struct tw_error *err)
{
	for (enum tw_age age = TW_OLD; age <= TW_NEW && !diff->by_call; age++) {
		const struct tw_query *query = &diff->queries[age];
		struct tw_coverage coverage;
		if (!tw_coverage_measure(query->timeline, &query->filter, &coverage, err))
			return false;
		if (coverage.to_the_end && coverage.covered < coverage.elapsed / 2) {
			tw_note(notes,
				"%s holds only the end of its run, so its total says little; compare per call with --function, or record with --full",
				recording_of(diff, age)->path);
			break;
		}
	}
	return true;
}

static bool gate(const struct diff *diff, const struct tw_diff_options *options)
{
	const struct tw_compared *total = &diff->comparison.total;
	if (diff->unfair.len)
		tw_note(options->notes, "the recordings cannot be compared fairly%s: %s",
			options->gated ? ", so --max-regression is not applied" : "",
			diff->unfair.data);
	// The slack keeps rounding from failing a change of exactly the limit.
	if (!options->gated || diff->unfair.len ||
	    !(total->change.value > options->max_regression + 1e-12))
		return false;
	if (total->verdict != TW_VERDICT_SLOWER)
		tw_note(options->notes,
			"the change is past --max-regression, but may be noise; record more calls, or use --source step, which has none");
	return total->verdict == TW_VERDICT_SLOWER;
}

bool tw_show_diff(const struct tw_query queries[2], const struct tw_diff_options *options,
		  bool *regressed, struct tw_error *err)
{
	tw_cleanup(free_diff) struct diff diff = { queries, .comparison.metric = options->metric,
						   .by_call = queries->filter.function,
						   .same_unit = queries[TW_OLD].unit ==
								queries[TW_NEW].unit };
	if (!tw_fairness_check(queries[TW_OLD].timeline, queries[TW_NEW].timeline, &diff.unfair,
			       err) ||
	    !compare(&diff, err) || !warn_of_partial_totals(&diff, options->notes, err))
		return false;
	if (!diff.same_unit && options->metric == TW_METRIC_TIME) {
		forget_change(&diff.comparison.total);
		tw_vec_each(row, &diff.comparison.functions)
			forget_change(row);
	}
	tw_cleanup(tw_buffer_free) struct tw_buffer answer = { 0 };
	describe_total(&diff, &answer);
	if (answer.failed)
		return tw_fail_memory(err);
	*regressed = gate(&diff, options);
	if (*regressed)
		tw_note(options->notes, "regression of more than %g%%. %s",
			100 * options->max_regression, answer.data);
	if (tw_query_is_text(queries)) {
		tw_display_line(&queries->display, TW_STYLE_BOLD, "%s.", answer.data);
		fputc('\n', queries->display.stream);
	}
	return write_table(&diff, err);
}
