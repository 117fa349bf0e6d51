/* comparison.c: two recordings side by side, by function. */
#include "analysis/diff/comparison.h"

#include "base/cleanup.h"
#include "decoder/timeline/calls.h"

#include <math.h>
#include <string.h>

// Between two runs of one build, layout and frequency move all times by about this much.
#define RUN_TO_RUN 0.02
// Each run measures the probes' cost anew, and its error moves all calls alike.
#define CALIBRATION_ERROR (2 * TW_TIME_SCALE)

struct reader {
	struct tw_comparison *comparison;
	enum tw_age age;
	struct tw_functions *functions;
	TW_VEC(uint32_t) rows; // by function: its row + 1
};

static void free_reader(struct reader *reader)
{
	tw_vec_free(&reader->rows);
}

const char *tw_verdict_name(enum tw_verdict verdict)
{
	static const char *const names[] = {
		[TW_VERDICT_SAME] = "same",         [TW_VERDICT_NOISE] = "noise",
		[TW_VERDICT_UNSURE] = "unsure",     [TW_VERDICT_SLOWER] = "slower",
		[TW_VERDICT_FASTER] = "faster",     [TW_VERDICT_APPEARED] = "appeared",
		[TW_VERDICT_VANISHED] = "vanished",
	};
	return names[verdict];
}

// Compilers number the clones of a function anew in each build.
static size_t lasting_length(const char *name)
{
	static const char *const clones[] = { ".isra.", ".constprop.", ".lto_priv.", ".llvm." };
	size_t len = strlen(name);
	for (size_t i = 0; i < TW_COUNT(clones); i++) {
		const char *clone = strstr(name, clones[i]);
		if (clone && (size_t)(clone - name) < len)
			len = clone - name;
	}
	const char *lead = " [clone ";
	bool bracketed = name[len] && len > strlen(lead) &&
			 !strncmp(name + len - strlen(lead), lead, strlen(lead));
	return bracketed ? len - strlen(lead) : len;
}

// The row + 1, or 0 when memory runs out.
static uint32_t find_row(struct tw_comparison *comparison, const char *full_name)
{
	tw_cleanup(tw_free) char *name = strndup(full_name, lasting_length(full_name));
	uint64_t key = name ? tw_hash_bytes(name, strlen(name)) : 0, *found;
	while ((found = name ? tw_map_insert(&comparison->names, key++) : NULL) && *found)
		if (!strcmp(comparison->functions.items[*found - 1].name, name))
			return *found;
	if (!found || !tw_vec_fill(&comparison->functions, comparison->functions.len + 1))
		return 0;
	tw_vec_last(&comparison->functions)->name = tw_take(name);
	return *found = comparison->functions.len;
}

static void add_call(struct tw_measured *measured, enum tw_metric metric,
		     const struct tw_span *span)
{
	measured->calls += !(span->flags & TW_SPAN_CUT_START);
	if (span->flags & TW_SPAN_CUT)
		return;
	double time = (double)(span->end - span->start), instructions = (double)span->instructions;
	measured->time += time;
	measured->instructions += instructions;
	tw_series_add(&measured->whole, metric == TW_METRIC_TIME ? time : instructions);
}

static bool add_spans(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct reader *reader = context;
	struct tw_comparison *comparison = reader->comparison;
	struct tw_measured *total = &comparison->total.sides[reader->age];
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		if (!tw_vec_fill(&reader->rows, (size_t)span->function + 1))
			return tw_fail_memory(err);
		uint32_t *row = &reader->rows.items[span->function];
		if (!*row) {
			*row = find_row(comparison,
					tw_function_name(reader->functions, span->function));
			if (!*row)
				return tw_fail_memory(err);
			struct tw_measured *first =
				&comparison->functions.items[*row - 1].sides[reader->age];
			first->image = tw_functions_get(reader->functions, span->function).image;
			first->outside = span->function < TW_FUNCTION_FIRST;
		}
		struct tw_measured *measured =
			&comparison->functions.items[*row - 1].sides[reader->age];
		add_call(measured, comparison->metric, span);
		tw_series_add(&measured->own, comparison->metric == TW_METRIC_TIME
						      ? (double)span->self
						      : (double)span->self_instructions);
		tw_time_add(&measured->self, span->self);
		tw_time_add(&total->self, span->self);
		total->instructions += (double)span->self_instructions;
	}
	return true;
}

static bool add_invocation(void *context, const struct tw_call *call, struct tw_error *err)
{
	(void)err;
	struct reader *reader = context;
	struct tw_comparison *comparison = reader->comparison;
	if (!call->nested)
		add_call(&comparison->total.sides[reader->age], comparison->metric, &call->span);
	return true;
}

bool tw_comparison_add(struct tw_comparison *comparison, enum tw_age age,
		       struct tw_timeline *timeline, const struct tw_filter *filter,
		       struct tw_error *err)
{
	tw_cleanup(free_reader) struct reader reader = { comparison, age,
							 .functions =
								 tw_timeline_functions(timeline) };
	struct tw_span_sink sink = { &reader, .spans = add_spans };
	struct tw_measured *total = &comparison->total.sides[age];
	if (!tw_timeline_walk(timeline, filter, TW_ANY_ORDER, &sink, err))
		return false;
	if (!filter->function) {
		total->time = (double)total->self;
		tw_series_add(&total->whole, comparison->metric == TW_METRIC_TIME
						     ? total->time
						     : total->instructions);
		return true;
	}
	total->instructions = 0;
	return tw_invocations_walk(timeline, filter, add_invocation, &reader, err);
}

// A total is measured once, so its noise is taken from the calls that make it up. Their margins
// are added as if they all erred the same way, as under a change of frequency they do.
static struct tw_estimate estimate_total(const struct tw_comparison *comparison, enum tw_age age)
{
	struct tw_estimate total = tw_series_mean(&comparison->total.sides[age].whole);
	double known = 0, margins = 0;
	tw_vec_each(function, &comparison->functions) {
		const struct tw_series *own = &function->sides[age].own;
		struct tw_estimate mean = tw_series_mean(own);
		// A few waits may as well not have happened.
		if (isnan(mean.margin) && function->sides[age].outside)
			mean.margin = mean.value;
		if (isnan(mean.margin))
			continue;
		known += mean.value * (double)own->count;
		margins += mean.margin * (double)own->count;
	}
	total.margin = known >= total.value / 2 ? total.value * margins / known : NAN;
	return total;
}

static void judge(struct tw_compared *row, struct tw_estimate old, struct tw_estimate new,
		  bool exact, bool timed)
{
	if (exact)
		old.margin = new.margin = 0;
	row->change = tw_change_between(old, new, timed ? RUN_TO_RUN : 0);
	if (row->change.value == 0 && !timed)
		row->verdict = TW_VERDICT_SAME;
	else if (row->change.low > 0)
		row->verdict = TW_VERDICT_SLOWER;
	else if (row->change.high < 0)
		row->verdict = TW_VERDICT_FASTER;
	else
		row->verdict = isnan(row->change.low) ? TW_VERDICT_UNSURE : TW_VERDICT_NOISE;
}

static struct tw_estimate estimate_call(struct tw_measured *measured, struct tw_method method)
{
	if (!method.timed || !measured->whole.count)
		return tw_series_mean(&measured->whole);
	struct tw_estimate mean = tw_series_calm_mean(&measured->whole);
	measured->time = mean.value * (double)measured->whole.count;
	mean.margin = hypot(mean.margin, method.probed ? CALIBRATION_ERROR : 0);
	return mean;
}

static void judge_calls(struct tw_compared *row, struct tw_method method)
{
	struct tw_measured *old = &row->sides[TW_OLD], *new = &row->sides[TW_NEW];
	// Instructions have no noise, but a ring that holds other calls is another sample of them.
	bool exact = method.stepped || (!method.timed && old->whole.count == new->whole.count);
	judge(row, estimate_call(old, method), estimate_call(new, method), exact, method.timed);
}

static double own_cost(const struct tw_measured *measured)
{
	return measured->own.count
		       ? tw_series_mean(&measured->own).value * (double)measured->own.count
		       : 0;
}

static int most_changed_first(const void *a, const void *b)
{
	const struct tw_compared *rows[] = { a, b };
	double moved[2];
	for (size_t i = 0; i < 2; i++)
		moved[i] = round(fabs(own_cost(&rows[i]->sides[TW_NEW]) -
				      own_cost(&rows[i]->sides[TW_OLD])));
	int order = TW_COMPARE(moved[1], moved[0]);
	return order ? order : strcmp(rows[0]->name, rows[1]->name);
}

void tw_comparison_judge(struct tw_comparison *comparison, struct tw_method method)
{
	tw_vec_each(row, &comparison->functions) {
		judge_calls(row, method);
		if (!row->sides[TW_OLD].own.count)
			row->verdict = TW_VERDICT_APPEARED;
		else if (!row->sides[TW_NEW].own.count)
			row->verdict = TW_VERDICT_VANISHED;
	}
	if (method.by_call)
		judge_calls(&comparison->total, method);
	else
		judge(&comparison->total, estimate_total(comparison, TW_OLD),
		      estimate_total(comparison, TW_NEW), !method.timed, method.timed);
	tw_map_free(&comparison->names);
	tw_vec_sort(&comparison->functions, most_changed_first);
}

void tw_comparison_free(struct tw_comparison *comparison)
{
	tw_vec_each(row, &comparison->functions)
		free(row->name);
	tw_vec_free(&comparison->functions);
	tw_map_free(&comparison->names);
}
