#include "analysis/diff/comparison.h"

#include "analysis/diff/summary_stats.h"
#include "analysis/latency/latency.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "base/wording.h"
#include "decoder/timeline/calls.h"
#include "decoder/timeline/losses.h"
#include "image/elf/build_id.h"

#include <string.h>

#define MAX_SEARCHES 20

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

// The same for a function that has run on one side.
static uint32_t row_of(struct tw_comparison *comparison, enum tw_diff_side side,
		       struct tw_map *names, uint32_t function)
{
	struct tw_functions *functions = tw_timeline_functions(comparison->timelines[side]);
	uint32_t number = find_row(comparison, names, tw_function_name(functions, function));
	if (!number)
		return 0;
	struct tw_comparison_row *row = &comparison->functions.items[number - 1];
	row->gap = tw_function_is_gap(function);
	row->sides[side].image = tw_functions_get(functions, function).image;
	row->sides[side].pseudo = function < TW_FUNCTION_FIRST;
	return number;
}

static void add_whole(struct tw_function_stats *stats, double value)
{
	tw_series_add(&stats->whole, value);
	stats->longest = value > stats->longest ? value : stats->longest;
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
			add_whole(stats, time);
	}
	if (!(span->flags & TW_SPAN_PARTIAL)) {
		stats->counted++;
		stats->instructions += (double)span->instructions;
		if (metric == TW_METRIC_INSTRUCTIONS)
			add_whole(stats, (double)span->instructions);
	}
}

static bool read_spans(struct tw_comparison *comparison, enum tw_diff_side side,
		       struct tw_map *names, struct tw_error *err)
{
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
			if (!*row && !(*row = row_of(comparison, side, names, span->function)))
				return tw_fail_memory(err);
			struct tw_function_stats *stats =
				&comparison->functions.items[*row - 1].sides[side];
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

// Adds the outermost calls of the filter's function to the total. `run` gets the histogram of the
// whole run, if there is one.
static bool read_calls(struct tw_comparison *comparison, enum tw_diff_side side,
		       struct tw_distribution *run, struct tw_error *err)
{
	struct tw_timeline *timeline = comparison->timelines[side];
	const struct tw_filter *filter = comparison->filters[side];
	struct tw_function_stats *total = &comparison->total.sides[side];
	struct tw_distribution *distribution = &comparison->distributions[side];
	bool by_time = comparison->metric == TW_METRIC_TIME;
	const char *name = NULL;
	total->instructions = 0;
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, filter, err);
	for (const struct tw_call *call; (call = tw_calls_next(&calls));) {
		const char *own =
			tw_function_name(tw_timeline_functions(timeline), call->span.function);
		name = !name || name == own ? own : filter->function;
		if (call->nested)
			continue;
		uint64_t before = total->whole.count;
		add_call(total, comparison->metric, &call->span, call->recorded, call->off_cpu);
		tw_time value =
			by_time ? tw_call_time(call)
				: tw_time_round((double)call->span.instructions * TW_TIME_SCALE);
		if (comparison->stat != TW_STAT_MEAN && total->whole.count > before &&
		    !tw_distribution_add(distribution, value, tw_call_uncertainty(call), err))
			return false;
	}
	return !calls.failed && tw_distribution_finish(distribution, err) &&
	       (!by_time ||
		tw_latency_of_run(timeline, filter, name ? name : filter->function, run, err));
}

// Does the work of read_spans and read_calls.
static bool read_summary(struct tw_comparison *comparison, enum tw_diff_side side,
			 struct tw_map *names, struct tw_distribution *run, struct tw_error *err)
{
	tw_cleanup(tw_summary_side_close) struct tw_summary_side summary = {
		comparison->timelines[side], comparison->filters[side], .metric = comparison->metric
	};
	struct tw_function_stats *total = &comparison->total.sides[side];
	if (!tw_summary_side_open(&summary, err))
		return false;
	tw_vec_each(cost, &summary.graph.costs) {
		uint32_t function = cost - summary.graph.costs.items;
		if (!cost->spans)
			continue;
		uint32_t row = row_of(comparison, side, names, function);
		if (!row)
			return tw_fail_memory(err);
		if (!tw_summary_stats_add(&summary, function,
					  &comparison->functions.items[row - 1].sides[side], err))
			return false;
		tw_time_add(&comparison->in_gaps[side],
			    tw_function_is_gap(function) ? cost->self : 0);
		tw_time_add(&total->self, cost->self);
		total->instructions += (double)cost->instructions;
	}
	if (!summary.filter->function)
		return true;
	if (!tw_summary_stats_add_calls(&summary, total, run, err))
		return false;
	return run->calls || !total->calls || comparison->stat == TW_STAT_MEAN ||
	       tw_fail(err, TW_UNAVAILABLE, "compare the mean, or record without --summary",
		       "the summary in %s has no histogram of %s for the outermost calls of %s",
		       tw_comparison_recording(comparison, side)->path,
		       comparison->metric == TW_METRIC_TIME ? "time" : "instructions",
		       summary.filter->function);
}

// Leaves sums in `time` and `instructions`.
static bool read_side(struct tw_comparison *comparison, enum tw_diff_side side,
		      struct tw_map *names, struct tw_distribution *run, struct tw_error *err)
{
	const struct tw_recording *recording = tw_comparison_recording(comparison, side);
	const struct tw_filter *filter = comparison->filters[side];
	struct tw_function_stats *total = &comparison->total.sides[side];
	if (comparison->metric == TW_METRIC_INSTRUCTIONS &&
	    !tw_comparison_caps(comparison, side)->has_branches)
		return tw_fail(err, TW_UNAVAILABLE, "record with --source step or --source pt",
			       "%s is from probes, which count no instructions", recording->path);
	unsigned *losses = &comparison->losses[side];
	if (!(filter->summary ? read_summary(comparison, side, names, run, err)
			      : read_spans(comparison, side, names, err)) ||
	    !tw_losses_find(comparison->timelines[side], filter, losses, err))
		return false;
	total->partial = tw_losses_of_name(comparison->timelines[side], *losses, filter->function);
	// A summary's histogram is whole even if its stacks are not. Any other loss tends to take
	// the longer calls, so it makes the figures lower bounds.
	if (filter->function && filter->summary) {
		total->partial = tw_losses_of_name(comparison->timelines[side],
						   *losses & ~TW_LOSS_STACKS, filter->function);
		total->bound |= total->partial;
		return true;
	}
	if (filter->function)
		return read_calls(comparison, side, run, err);
	// A gap's time is known, though what ran in it is not.
	total->bound = *losses & ~TW_LOSS_OF_FUNCTIONS &
		       ~(tw_comparison_is_timed(comparison) ? TW_LOSS_GAP : 0);
	total->time = (double)total->self / (double)comparison->divisors[side];
	total->instructions /= (double)comparison->divisors[side];
	total->calls = comparison->divisors[side];
	tw_series_add(&total->whole,
		      comparison->metric == TW_METRIC_TIME ? total->time : total->instructions);
	return true;
}

static bool require_calls(const struct tw_comparison *comparison, enum tw_diff_side side,
			  struct tw_error *err)
{
	const struct tw_recording *recording = tw_comparison_recording(comparison, side);
	const struct tw_filter *filter = comparison->filters[side];
	const struct tw_function_stats *total = &comparison->total.sides[side];
	if (!total->whole.count && total->timed)
		return tw_fail(err, TW_NOT_FOUND,
			       "compare --metric time, or record with --source step",
			       "in %s, the trace lacks some instructions of every call of %s",
			       recording->path, filter->function);
	return total->whole.count ||
	       tw_fail(err, TW_NOT_FOUND,
		       tw_ring_has_wrapped(comparison->timelines[side], filter)
			       ? "its ring buffer wrapped; record both with --trigger FUNC --slowest 1, which times every call"
			       : TW_SEE_REPORT,
		       "%s holds no whole call of %s", recording->path, filter->function);
}

static void set_divisors(struct tw_comparison *comparison, uint64_t old, uint64_t new)
{
	bool differ = old && new &&old != new;
	comparison->divisors[TW_OLD] = differ ? old : 1;
	comparison->divisors[TW_NEW] = differ ? new : 1;
}

static bool read_sides(struct tw_comparison *comparison, struct tw_error *err)
{
	tw_cleanup(tw_map_free) struct tw_map names = { 0 };
	tw_cleanup(tw_distribution_free) struct tw_distribution old = { 0 }, new = { 0 };
	if (!read_side(comparison, TW_OLD, &names, &old, err) ||
	    !read_side(comparison, TW_NEW, &names, &new, err))
		return false;
	comparison->whole_run = old.calls && new.calls;
	struct tw_distribution *runs[] = { &old, &new };
	for (enum tw_diff_side side = TW_OLD; side <= TW_NEW; side++) {
		bool has_only_run =
			comparison->filters[side]->summary && comparison->stat != TW_STAT_MEAN;
		if (!comparison->whole_run && !has_only_run)
			continue;
		tw_distribution_free(&comparison->distributions[side]);
		comparison->distributions[side] = *runs[side];
		*runs[side] = (struct tw_distribution){ 0 };
	}
	return comparison->whole_run || !comparison->filters[TW_OLD]->function ||
	       (require_calls(comparison, TW_OLD, err) && require_calls(comparison, TW_NEW, err));
}

bool tw_comparison_read(struct tw_comparison *comparison, struct tw_error *err)
{
	struct tw_timeline **timelines = comparison->timelines;
	struct tw_extent *extents = comparison->extents;
	const struct tw_function_stats *totals = comparison->total.sides;
	bool per_call = comparison->filters[TW_OLD]->function;
	if (!tw_comparability_check(timelines[TW_OLD], timelines[TW_NEW],
				    &comparison->comparability))
		return tw_fail_memory(err);
	for (enum tw_diff_side side = TW_OLD; side <= TW_NEW; side++)
		extents[side] = tw_extent_of(timelines[side], comparison->filters[side]);
	comparison->unequal_work = !per_call && !tw_extents_match(extents[TW_OLD], extents[TW_NEW]);
	bool regions = !comparison->unequal_work && extents[TW_OLD].kind == TW_EXTENT_REGIONS;
	set_divisors(comparison, regions ? extents[TW_OLD].snapshots : 0,
		     extents[TW_NEW].snapshots);
	if (!read_sides(comparison, err))
		return false;
	if (per_call)
		set_divisors(comparison, totals[TW_OLD].calls, totals[TW_NEW].calls);
	return true;
}

void tw_comparison_free(struct tw_comparison *comparison)
{
	tw_vec_each(row, &comparison->functions)
		free(row->name);
	tw_vec_free(&comparison->functions);
	tw_distribution_free(&comparison->distributions[TW_OLD]);
	tw_distribution_free(&comparison->distributions[TW_NEW]);
}

static bool ran_in(const struct tw_comparison *comparison, enum tw_diff_side side,
		   const char *file_name)
{
	tw_vec_each(object, &tw_comparison_recording(comparison, side)->objects)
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
	const struct tw_recording *recording = tw_comparison_recording(comparison, !has);
	size_t count =
		renamed ? TW_MIN(recording->objects.len, MAX_SEARCHES) : recording->objects.len;
	for (struct tw_object *const *object = recording->objects.items; count--; object++) {
		const char *other = basename((*object)->name);
		if ((*object)->anonymous ||
		    (renamed ? ran_in(comparison, has, other) : strcmp(other, own) != 0))
			continue;
		struct tw_image *image = (*object)->load(*object);
		// The same build has the same inlined copies, so they explain nothing.
		if (image && tw_build_id_equal(tw_image_build_id(image),
					       tw_image_build_id(row->sides[has].image)))
			continue;
		tw_cleanup(tw_vec_free) tw_addresses copies = { 0 };
		struct tw_error ignored;
		if (image && tw_image_find_inlined(image, row->name, &copies, &ignored) &&
		    copies.len)
			return true;
	}
	return false;
}
