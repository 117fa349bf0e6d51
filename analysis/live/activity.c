#include "analysis/live/activity.h"

#include "base/cleanup.h"

#include <fnmatch.h>
#include <string.h>

bool tw_live_reading_take(struct tw_reducer *reducer, double seconds, struct tw_live_reading *out,
			  struct tw_error *err)
{
	out->seconds = seconds;
	if (tw_reducer_read(reducer, &out->summary, err) &&
	    tw_reducer_describe(reducer, &out->functions, err))
		return true;
	tw_live_reading_free(out);
	return false;
}

void tw_live_reading_free(struct tw_live_reading *reading)
{
	tw_summary_free(&reading->summary);
	tw_vec_free(&reading->functions);
	*reading = (struct tw_live_reading){ 0 };
}

static struct tw_cost cost_in(const struct tw_live_reading *reading, uint32_t function)
{
	const tw_costs *costs = &reading->summary.costs;
	return function < costs->len ? costs->items[function] : (struct tw_cost){ 0 };
}

static const struct tw_call_histogram *histogram_in(const struct tw_live_reading *reading,
						    uint32_t function)
{
	static const struct tw_call_histogram empty;
	return reading && function < reading->summary.histograms.len
		       ? &reading->summary.histograms.items[function]
		       : &empty;
}

// A null `from` is the start of the recording.
static bool distribution_since(const struct tw_activity *activity, uint32_t function,
			       const struct tw_live_reading *from, struct tw_distribution *out,
			       struct tw_error *err)
{
	enum tw_unit unit = activity->until->summary.unit;
	tw_cleanup(tw_call_histogram_free) struct tw_call_histogram calls = { 0 };
	if (!tw_call_histogram_add(&calls, histogram_in(activity->until, function)) ||
	    !tw_call_histogram_subtract(&calls, histogram_in(from, function), unit))
		return tw_fail_memory(err);
	return tw_distribution_of_histogram(&calls, unit, out, err);
}

bool tw_activity_distribution(const struct tw_activity *activity, const struct tw_activity_row *row,
			      struct tw_distribution *out, struct tw_error *err)
{
	return distribution_since(activity, row->function,
				  row->live.dropped ? NULL : activity->from, out, err);
}

static tw_time quantile(const struct tw_distribution *distribution, uint64_t one_in)
{
	tw_time time;
	return tw_distribution_quantile(distribution, one_in, &time) ? time : TW_NO_TIME;
}

static bool add_row(struct tw_activity *activity, uint32_t function, struct tw_error *err)
{
	struct tw_cost before = cost_in(activity->from, function);
	struct tw_cost now = cost_in(activity->until, function);
	if (!now.spans || tw_function_is_off_cpu(function))
		return true;
	// An earlier reading may have counted an open span that was then renamed.
	struct tw_activity_row row = { .function = function,
				       .live = activity->until->functions.items[function],
				       .calls = now.calls - TW_MIN(before.calls, now.calls),
				       .self = TW_MAX(now.self - before.self, 0) };
	tw_cleanup(tw_distribution_free) struct tw_distribution calls = { 0 };
	if (!tw_activity_distribution(activity, &row, &calls, err))
		return false;
	row.p50 = quantile(&calls, 2);
	row.p99 = quantile(&calls, 100);
	row.max = calls.calls ? calls.max : TW_NO_TIME;
	row.idle = !row.calls && !row.self && (!calls.calls || row.live.dropped);
	activity->calls += function >= TW_FUNCTION_FIRST ? row.calls : 0;
	tw_time_add(&activity->busy, row.self);
	activity->dropped += row.live.dropped;
	activity->has_gaps |= tw_function_is_gap(function) && !row.idle;
	return tw_vec_push(&activity->rows, row) || tw_fail_memory(err);
}

bool tw_activity_measure(struct tw_activity *activity, struct tw_error *err)
{
	activity->seconds = activity->until->seconds - activity->from->seconds;
	for (uint32_t function = 0; function < activity->until->functions.len; function++)
		if (!add_row(activity, function, err))
			return false;
	tw_vec_each(row, &activity->rows)
		row->partial = row->live.undercounted ||
			       (activity->has_gaps && !tw_function_is_gap(row->function));
	return true;
}

void tw_activity_free(struct tw_activity *activity)
{
	tw_vec_free(&activity->rows);
}

// Dropped functions seem idle but are hot, so they come before those that really are.
static int tier_of(const struct tw_activity_row *row)
{
	return !row->idle ? 0 : row->live.dropped ? 1 : 2;
}

static int64_t key_of(const struct tw_activity_row *row, enum tw_activity_order order)
{
	const int64_t keys[TW_ACTIVITY_ORDERS] = {
		[TW_BY_SELF] = row->self, [TW_BY_CALLS] = (int64_t)row->calls,
		[TW_BY_P50] = row->p50,   [TW_BY_P99] = row->p99,
		[TW_BY_MAX] = row->max,
	};
	return keys[order];
}

static int compare_rows(const void *a, const void *b, void *context)
{
	const struct tw_activity_row *left = a, *right = b;
	enum tw_activity_order order = *(const enum tw_activity_order *)context;
	return TW_COMPARE(tier_of(left), tier_of(right))
		       ?: TW_COMPARE(key_of(right, order), key_of(left, order))
		       ?: strcmp(left->live.name, right->live.name)
		       ?: TW_COMPARE(left->function, right->function);
}

bool tw_activity_arrange(struct tw_activity *activity, enum tw_activity_order order,
			 const char *filter, struct tw_error *err)
{
	tw_cleanup(tw_free) char *glob = tw_asprintf("*%s*", filter ? filter : "");
	if (!glob)
		return tw_fail_memory(err);
	size_t kept = 0;
	tw_vec_each(row, &activity->rows)
		if (!filter || strcasestr(row->live.name, filter) ||
		    !fnmatch(glob, row->live.name, FNM_CASEFOLD))
			activity->rows.items[kept++] = *row;
	activity->rows.len = kept;
	if (kept)
		qsort_r(activity->rows.items, kept, sizeof(*activity->rows.items), compare_rows,
			&order);
	return true;
}

// Sums the edges into a function by caller. `places` maps a caller to its index plus one.
static bool sum_callers(const tw_edges *edges, uint32_t function, struct tw_map *places,
			tw_edges *sums)
{
	tw_vec_each(edge, edges) {
		if (edge->callee != function)
			continue;
		uint64_t *place = tw_map_insert(places, edge->caller);
		if (!place)
			return false;
		*place = *place ? *place : places->len;
		size_t index = *place - 1;
		if (!tw_vec_fill(sums, index + 1) || !sums->items)
			return false;
		sums->items[index].caller = edge->caller;
		tw_edge_add(&sums->items[index], edge);
	}
	return true;
}

static int longest_first(const void *a, const void *b)
{
	const struct tw_edge *left = a, *right = b;
	return TW_COMPARE(right->total, left->total) ?: TW_COMPARE(left->caller, right->caller);
}

bool tw_activity_callers(const struct tw_activity *activity, uint32_t function, tw_edges *out,
			 struct tw_error *err)
{
	tw_cleanup(tw_map_free) struct tw_map places = { 0 };
	tw_cleanup(tw_vec_free) tw_edges now = { 0 }, before = { 0 };
	if (!sum_callers(&activity->until->summary.edges, function, &places, &now) ||
	    !sum_callers(&activity->from->summary.edges, function, &places, &before) ||
	    !tw_vec_fill(&before, now.len))
		return tw_fail_memory(err);
	for (size_t i = 0; i < now.len; i++) {
		struct tw_edge edge = { .caller = now.items[i].caller, .callee = function };
		edge.calls = now.items[i].calls - TW_MIN(before.items[i].calls, now.items[i].calls);
		edge.total = TW_MAX(now.items[i].total - before.items[i].total, 0);
		if ((edge.calls || edge.total) && !tw_vec_push(out, edge))
			return tw_fail_memory(err);
	}
	tw_vec_sort(out, longest_first);
	return true;
}

bool tw_activity_slow_threshold(const struct tw_activity *activity,
				const struct tw_activity_row *row, tw_time *out,
				struct tw_error *err)
{
	const struct tw_live_reading *from = row->p99 == TW_NO_TIME ? NULL : activity->from;
	tw_cleanup(tw_distribution_free) struct tw_distribution calls = { 0 };
	if (!distribution_since(activity, row->function, from, &calls, err))
		return false;
	*out = quantile(&calls, calls.calls >= 100 ? 100 : calls.calls >= 10 ? 10 : 2);
	return true;
}
