#include "analysis/diff/comparison.h"

#include "analysis/profile/coverage.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/timeline/calls.h"
#include "decoder/timeline/losses.h"

#include <math.h>
#include <string.h>

// Between two runs of one build, memory layout and CPU frequency move all times by about this much.
#define RUN_TO_RUN 0.02
// Each run measures the probes' overhead anew, and the error of that shifts all calls alike.
#define CALIBRATION_ERROR (2 * TW_TIME_SCALE)
// A change that may be noise is notable only if it exceeds the total divided by this.
#define NOTABLE_PART 200
#define MAX_SEARCHES 20

static const struct tw_recording *recording_of(const struct tw_comparison *comparison,
					       enum tw_diff_side side)
{
	return tw_timeline_recording(comparison->timelines[side]);
}

static const struct tw_source_caps *caps_of(const struct tw_comparison *comparison,
					    enum tw_diff_side side)
{
	return tw_source_caps(recording_of(comparison, side)->setup.source);
}

static bool is_real_time(const struct tw_comparison *comparison)
{
	return comparison->metric == TW_METRIC_TIME &&
	       tw_timeline_unit(comparison->timelines[TW_OLD]) == TW_UNIT_NS;
}

// Compilers number the clones of a function anew in each build.
static size_t length_without_clone_suffix(const char *name)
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

// Gives the row + 1, or 0 when memory runs out. `names` maps a name's hash to the same.
static uint32_t find_row(struct tw_comparison *comparison, struct tw_map *names,
			 const char *full_name)
{
	tw_cleanup(tw_free) char *name = strndup(full_name, length_without_clone_suffix(full_name));
	uint64_t key = name ? tw_hash_bytes(name, strlen(name)) : 0, *found;
	while ((found = name ? tw_map_insert(names, key++) : NULL) && *found)
		if (!strcmp(comparison->functions.items[*found - 1].name, name))
			return *found;
	if (!found || !tw_vec_fill(&comparison->functions, comparison->functions.len + 1))
		return 0;
	tw_vec_last(&comparison->functions)->name = tw_take(name);
	return *found = comparison->functions.len;
}

// `recorded` and `off_cpu` are as in tw_call.
static void add_call(struct tw_function_stats *stats, enum tw_metric metric,
		     const struct tw_span *span, tw_time recorded, tw_time off_cpu)
{
	stats->calls += recorded || !(span->flags & TW_SPAN_CUT_START);
	if (recorded || !(span->flags & TW_SPAN_CUT)) {
		double time = (double)((recorded ? recorded : span->end - span->start) - off_cpu);
		stats->timed++;
		stats->time += time;
		if (metric == TW_METRIC_TIME)
			tw_series_add(&stats->whole, time);
	}
	if (!(span->flags & TW_SPAN_PARTIAL)) {
		stats->counted++;
		stats->instructions += (double)span->instructions;
		if (metric == TW_METRIC_INSTRUCTIONS)
			tw_series_add(&stats->whole, (double)span->instructions);
	}
}

static bool read_spans(struct tw_comparison *comparison, enum tw_diff_side side,
		       struct tw_map *names, struct tw_error *err)
{
	struct tw_functions *functions = tw_timeline_functions(comparison->timelines[side]);
	struct tw_function_stats *total = &comparison->total.sides[side];
	bool by_time = comparison->metric == TW_METRIC_TIME;
	tw_cleanup(tw_vec_free) TW_VEC(uint32_t) rows = { 0 }; // by function: its row + 1
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans = tw_spans_open(
		comparison->timelines[side], comparison->filters[side], TW_ANY_ORDER, err);
	while (tw_spans_next_track(&spans))
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			tw_time off_cpu =
				comparison->filters[side]->on_cpu
					? tw_off_cpu_between(
						  tw_timeline_events(comparison->timelines[side],
								     spans.track),
						  span->start, span->end)
					: 0;
			if (comparison->filters[side]->on_cpu &&
			    tw_function_is_off_cpu(span->function))
				continue;
			if (!tw_vec_fill(&rows, (size_t)span->function + 1))
				return tw_fail_memory(err);
			uint32_t *row = &rows.items[span->function];
			bool first = !*row;
			if (first)
				*row = find_row(comparison, names,
						tw_function_name(functions, span->function));
			if (!*row)
				return tw_fail_memory(err);
			struct tw_function_stats *stats =
				&comparison->functions.items[*row - 1].sides[side];
			if (first) {
				stats->image = tw_functions_get(functions, span->function).image;
				comparison->functions.items[*row - 1].gap =
					tw_function_is_gap(span->function);
				stats->pseudo = span->function < TW_FUNCTION_FIRST;
			}
			add_call(stats, comparison->metric, span, 0, off_cpu);
			if (tw_function_is_gap(span->function))
				tw_time_add(&comparison->in_gaps[side], span->self);
			tw_series_add(&stats->own, by_time ? (double)span->self
							   : (double)span->self_instructions);
			tw_time_add(&stats->self, span->self);
			tw_time_add(&total->self, span->self);
			total->instructions += (double)span->self_instructions;
		}
	return !spans.failed;
}

// Leaves sums in `time` and `instructions`.
static bool read_side(struct tw_comparison *comparison, enum tw_diff_side side,
		      struct tw_map *names, struct tw_error *err)
{
	const struct tw_recording *recording = recording_of(comparison, side);
	const struct tw_filter *filter = comparison->filters[side];
	struct tw_function_stats *total = &comparison->total.sides[side];
	if (comparison->metric == TW_METRIC_INSTRUCTIONS &&
	    !caps_of(comparison, side)->has_branches)
		return tw_fail(err, TW_UNAVAILABLE, "record with --source step or --source pt",
			       "%s is from probes, which count no instructions", recording->path);
	unsigned *losses = &comparison->losses[side];
	if (!read_spans(comparison, side, names, err) ||
	    !tw_losses_find(comparison->timelines[side], filter, losses, err))
		return false;
	total->partial = tw_losses_of_name(comparison->timelines[side], *losses, filter->function);
	if (!filter->function) {
		// A gap's time is known, though what ran in it is not.
		total->bound = *losses & ~TW_LOSS_OF_FUNCTIONS &
			       ~(is_real_time(comparison) ? TW_LOSS_GAP : 0);
		total->time = (double)total->self;
		tw_series_add(&total->whole, comparison->metric == TW_METRIC_TIME
						     ? total->time
						     : total->instructions);
		return true;
	}
	total->instructions = 0;
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(comparison->timelines[side], filter, err);
	for (const struct tw_call *call; (call = tw_calls_next(&calls));)
		if (!call->nested)
			add_call(total, comparison->metric, &call->span, call->recorded,
				 call->off_cpu);
	if (calls.failed)
		return false;
	if (!total->whole.count && total->timed)
		return tw_fail(err, TW_NOT_FOUND,
			       "compare --metric time, or record with --source step",
			       "in %s, the trace lacks some instructions of every call of %s",
			       recording->path, filter->function);
	return total->whole.count ||
	       tw_fail(err, TW_NOT_FOUND, "'tickwise report' lists the functions that ran",
		       "%s holds no whole call of %s", recording->path, filter->function);
}

// A total is measured once, so its noise is taken from the calls that make it up. Their margins
// are added as if fully correlated, which under a change of frequency they are.
static struct tw_estimate estimate_total(const struct tw_comparison *comparison,
					 enum tw_diff_side side)
{
	struct tw_estimate total = tw_series_mean(&comparison->total.sides[side].whole);
	double known = 0, margins = 0;
	tw_vec_each(function, &comparison->functions) {
		const struct tw_series *own = &function->sides[side].own;
		struct tw_estimate mean = tw_series_mean(own);
		// A few waits are chance events, so all of their time counts as noise.
		if (isnan(mean.margin) && function->sides[side].pseudo)
			mean.margin = mean.value;
		if (isnan(mean.margin))
			continue;
		known += mean.value * (double)own->count;
		margins += mean.margin * (double)own->count;
	}
	total.margin = known >= total.value / 2 ? total.value * margins / known : NAN;
	return total;
}

// Also turns the sums of `stats` into means. Outliers are left out of real times.
static struct tw_estimate estimate_call(const struct tw_comparison *comparison,
					struct tw_function_stats *stats)
{
	double count = (double)stats->whole.count;
	bool trim = is_real_time(comparison) && count > 0;
	struct tw_estimate mean = (trim ? tw_series_trimmed_mean : tw_series_mean)(&stats->whole);
	if (trim && (caps_of(comparison, TW_OLD)->patches_code ||
		     caps_of(comparison, TW_NEW)->patches_code))
		mean.margin = hypot(mean.margin, CALIBRATION_ERROR);
	stats->time = trim ? mean.value : stats->time / (double)stats->timed;
	stats->instructions /= (double)stats->counted;
	return mean;
}

// Whether a function that one recording lacks may lie in what that recording has lost.
static bool may_be_hidden(const struct tw_comparison *comparison,
			  const struct tw_comparison_row *row, enum tw_diff_side lacking)
{
	unsigned losses = tw_losses_of_name(comparison->timelines[lacking],
					    comparison->losses[lacking], row->name);
	bool timed = tw_timeline_unit(comparison->timelines[lacking]) == TW_UNIT_NS;
	return losses & ~TW_LOSS_GAP ||
	       (losses && (!timed || row->sides[!lacking].self <= comparison->in_gaps[lacking]));
}

// Withdraws a verdict that the missing parts could overturn.
static void allow_for_losses(const struct tw_comparison *comparison, struct tw_comparison_row *row)
{
	bool old_bound = row->sides[TW_OLD].bound, new_bound = row->sides[TW_NEW].bound;
	bool open = row->verdict == TW_VERDICT_APPEARED   ? may_be_hidden(comparison, row, TW_OLD)
		    : row->verdict == TW_VERDICT_VANISHED ? may_be_hidden(comparison, row, TW_NEW)
		    : row->verdict == TW_VERDICT_SLOWER   ? old_bound
		    : row->verdict == TW_VERDICT_FASTER   ? new_bound
							  : old_bound || new_bound;
	if (!open && !row->gap)
		return;
	row->verdict = TW_VERDICT_UNSURE;
	row->change = (struct tw_change){ NAN, NAN, NAN };
}

static void judge(const struct tw_comparison *comparison, struct tw_comparison_row *row)
{
	struct tw_function_stats *sides = row->sides;
	bool timed = is_real_time(comparison);
	bool stepped =
		!caps_of(comparison, TW_OLD)->has_time && !caps_of(comparison, TW_NEW)->has_time;
	bool single = row == &comparison->total && !comparison->filters[TW_OLD]->function;
	struct tw_estimate old = single ? estimate_total(comparison, TW_OLD)
					: estimate_call(comparison, &sides[TW_OLD]);
	struct tw_estimate new = single ? estimate_total(comparison, TW_NEW)
					: estimate_call(comparison, &sides[TW_NEW]);
	// Instruction counts have no noise, unless the two hold different samples of the calls.
	if (stepped || (!timed && sides[TW_OLD].whole.count == sides[TW_NEW].whole.count))
		old.margin = new.margin = 0;
	row->change = tw_change_between(old, new, timed ? RUN_TO_RUN : 0);
	// Nanoseconds cannot be compared with instructions.
	if (comparison->metric == TW_METRIC_TIME &&
	    tw_timeline_unit(comparison->timelines[TW_OLD]) !=
		    tw_timeline_unit(comparison->timelines[TW_NEW]))
		row->change = (struct tw_change){ NAN, NAN, NAN };
	if (row->name && (!sides[TW_OLD].own.count || !sides[TW_NEW].own.count))
		row->verdict = sides[TW_OLD].own.count ? TW_VERDICT_VANISHED : TW_VERDICT_APPEARED;
	else if (row->change.value == 0 && !timed)
		row->verdict = TW_VERDICT_SAME;
	else if (row->change.low > 0 || row->change.high < 0)
		row->verdict = row->change.low > 0 ? TW_VERDICT_SLOWER : TW_VERDICT_FASTER;
	else
		row->verdict = isnan(row->change.low) ? TW_VERDICT_UNSURE : TW_VERDICT_NOISE;
	allow_for_losses(comparison, row);
	for (enum tw_diff_side side = TW_OLD; row->name && side <= TW_NEW; side++)
		sides[side].partial = tw_losses_of_name(comparison->timelines[side],
							comparison->losses[side], row->name);
	enum tw_diff_side fewer = sides[TW_OLD].calls < sides[TW_NEW].calls ? TW_OLD : TW_NEW;
	row->notable = row->verdict >= TW_VERDICT_SLOWER ||
		       (sides[TW_OLD].calls != sides[TW_NEW].calls && !sides[fewer].partial &&
			!row->gap) ||
		       llabs(sides[TW_NEW].self - sides[TW_OLD].self) >
			       comparison->total.sides[TW_OLD].self / NOTABLE_PART;
}

static double own_cost(const struct tw_function_stats *stats)
{
	return stats->own.count ? tw_series_mean(&stats->own).value * (double)stats->own.count : 0;
}

static int most_changed_first(const void *a, const void *b)
{
	const struct tw_comparison_row *rows[] = { a, b };
	double moved[2];
	for (size_t i = 0; i < 2; i++)
		moved[i] = round(fabs(own_cost(&rows[i]->sides[TW_NEW]) -
				      own_cost(&rows[i]->sides[TW_OLD])));
	int order = TW_COMPARE(moved[1], moved[0]);
	return order ? order : strcmp(rows[0]->name, rows[1]->name);
}

bool tw_comparison_build(struct tw_comparison *comparison, struct tw_error *err)
{
	struct tw_timeline **timelines = comparison->timelines;
	tw_cleanup(tw_map_free) struct tw_map names = { 0 };
	if (!tw_comparability_check(timelines[TW_OLD], timelines[TW_NEW],
				    &comparison->comparability))
		return tw_fail_memory(err);
	for (enum tw_diff_side side = TW_OLD; side <= TW_NEW; side++) {
		const struct tw_filter *filter = comparison->filters[side];
		struct tw_coverage coverage;
		if (!read_side(comparison, side, &names, err) ||
		    !tw_coverage_measure(timelines[side], filter, &coverage, err))
			return false;
		// A ring buffer that has wrapped is equally full whatever the program does.
		if (!filter->function && !comparison->wrapped && coverage.to_the_end &&
		    coverage.covered < coverage.elapsed / 2)
			comparison->wrapped = recording_of(comparison, side)->path;
	}
	tw_vec_each(row, &comparison->functions)
		judge(comparison, row);
	judge(comparison, &comparison->total);
	tw_vec_sort(&comparison->functions, most_changed_first);
	return true;
}

void tw_comparison_free(struct tw_comparison *comparison)
{
	tw_vec_each(row, &comparison->functions)
		free(row->name);
	tw_vec_free(&comparison->functions);
}

enum tw_gate tw_comparison_gate(const struct tw_comparison *comparison, double max_regression)
{
	const struct tw_function_stats *sides = comparison->total.sides;
	if (comparison->comparability.mismatch)
		return TW_GATE_PASSED;
	// The slack keeps rounding from failing a change of exactly the limit.
	bool over = comparison->total.change.value > max_regression + 1e-12;
	if (!over && (sides[TW_NEW].bound ||
		      (sides[TW_OLD].bound && comparison->total.verdict == TW_VERDICT_UNSURE)))
		return TW_GATE_PARTIAL;
	if (!over)
		return TW_GATE_PASSED;
	return comparison->total.verdict == TW_VERDICT_SLOWER ? TW_GATE_FAILED
							      : TW_GATE_MAYBE_NOISE;
}

static bool ran_in(const struct tw_comparison *comparison, enum tw_diff_side side,
		   const char *file_name)
{
	tw_vec_each(object, &recording_of(comparison, side)->objects)
		if (!strcmp(basename((*object)->name), file_name))
			return true;
	return false;
}

bool tw_comparison_is_inlined(struct tw_comparison *comparison, const struct tw_comparison_row *row)
{
	enum tw_diff_side has = row->verdict == TW_VERDICT_VANISHED ? TW_OLD : TW_NEW;
	if (row->verdict < TW_VERDICT_APPEARED || !row->sides[has].image ||
	    comparison->filters[has]->inlined || comparison->inline_searches++ >= MAX_SEARCHES)
		return false;
	const char *own = basename(tw_image_name(row->sides[has].image));
	// Only the executable is likely to be renamed, and it is among the first files mapped.
	bool renamed = !ran_in(comparison, !has, own);
	const struct tw_recording *recording = recording_of(comparison, !has);
	size_t count =
		renamed ? TW_MIN(recording->objects.len, MAX_SEARCHES) : recording->objects.len;
	for (struct tw_object *const *object = recording->objects.items; count--; object++) {
		const char *other = basename((*object)->name);
		if ((*object)->anonymous ||
		    (renamed ? ran_in(comparison, has, other) : strcmp(other, own) != 0))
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
