#include "analysis/diff/summary_stats.h"

#include "analysis/diff/statistic.h"
#include "analysis/latency/latency.h"
#include "base/cleanup.h"

#include <math.h>

// The margin of the mean of so many calls from a distribution, as a fraction of that mean.
static double margin_of(const struct tw_distribution *distribution, uint64_t calls)
{
	if (TW_MIN(calls, distribution->calls) < TW_MIN_SAMPLES || distribution->mean <= 0)
		return NAN;
	double count = (double)calls;
	return hypot(tw_student_t(count - 1) * distribution->stddev / sqrt(count) /
			     distribution->mean,
		     fmax(tw_drift_margin(distribution, 1, 0), 0));
}

// The instructions of all its spans, with callees; NaN if the summary does not tell.
static double instructions_of(const struct tw_summary_side *side, uint32_t function)
{
	const struct tw_summary *summary = tw_timeline_summary(side->timeline, side->filter);
	const struct tw_cost *cost = &side->graph.costs.items[function];
	if (tw_totals_gaps(&summary->totals))
		return NAN;
	if (summary->unit == TW_UNIT_INSTRUCTIONS)
		return cost->whole_time / TW_TIME_SCALE;
	if (cost->whole != cost->spans || cost->whole_time > (double)cost->total)
		return NAN;
	return (double)side->inclusive.items[function];
}

bool tw_summary_side_open(struct tw_summary_side *side, struct tw_error *err)
{
	if (!tw_call_graph_build(side->timeline, side->filter, false, &side->graph, err))
		return false;
	if (!tw_vec_fill(&side->inclusive, side->graph.costs.len))
		return tw_fail_memory(err);
	const tw_edges *lists[] = { &side->graph.edges, &side->graph.roots };
	for (size_t i = 0; i < TW_COUNT(lists); i++)
		tw_vec_each(edge, lists[i])
			side->inclusive.items[edge->callee] += edge->outermost_instructions;
	return true;
}

void tw_summary_side_close(struct tw_summary_side *side)
{
	tw_call_graph_free(&side->graph);
	tw_vec_free(&side->inclusive);
}

static void add_calls(struct tw_function_stats *stats, enum tw_metric metric, uint64_t count,
		      double time, double instructions, double margin)
{
	stats->timed += count;
	stats->time += time;
	if (!isnan(instructions)) {
		stats->counted += count;
		stats->instructions += instructions;
	}
	if (metric == TW_METRIC_TIME || !isnan(instructions))
		tw_series_pool(&stats->whole, count, metric == TW_METRIC_TIME ? time : instructions,
			       margin);
}

bool tw_summary_stats_add(const struct tw_summary_side *side, uint32_t function,
			  struct tw_function_stats *stats, struct tw_error *err)
{
	const struct tw_summary *summary = tw_timeline_summary(side->timeline, side->filter);
	const struct tw_cost *cost = &side->graph.costs.items[function];
	tw_cleanup(tw_distribution_free) struct tw_distribution calls = { 0 };
	if (!tw_distribution_of_histogram(&summary->histograms.items[function], summary->unit,
					  &calls, err))
		return false;
	double margin = margin_of(&calls, cost->whole);
	stats->longest =
		fmax(stats->longest,
		     (double)calls.max / (side->metric == TW_METRIC_TIME ? 1 : TW_TIME_SCALE));
	stats->calls += cost->calls;
	tw_time_add(&stats->self, cost->self);
	add_calls(stats, side->metric, cost->whole, cost->whole_time,
		  instructions_of(side, function), margin);
	tw_series_pool(&stats->own, cost->spans,
		       side->metric == TW_METRIC_TIME ? (double)cost->self
						      : (double)cost->instructions,
		       margin);
	return true;
}

// A histogram holds a function's calls inside its own calls too. Gives how many calls lie in none.
static uint64_t count_outermost(const struct tw_summary_side *side, bool *nests)
{
	const struct tw_summary *summary = tw_timeline_summary(side->timeline, side->filter);
	struct tw_functions *functions = tw_timeline_functions(side->timeline);
	const char *func = side->filter->function;
	uint64_t outermost = 0, selected = 0;
	tw_vec_each(root, &side->graph.roots)
		outermost += tw_function_matches(functions, root->callee, func) ? root->calls : 0;
	for (uint32_t function = 0; function < side->graph.costs.len; function++) {
		const struct tw_cost *cost = &summary->costs.items[function];
		if (!cost->spans || !tw_function_matches(functions, function, func))
			continue;
		selected += side->graph.costs.items[function].calls;
		*nests |= cost->whole_time > 1.0001 * (double)cost->total;
	}
	*nests |= selected > outermost;
	return outermost;
}

bool tw_summary_stats_add_calls(const struct tw_summary_side *side, struct tw_function_stats *total,
				struct tw_distribution *calls, struct tw_error *err)
{
	const struct tw_summary *summary = tw_timeline_summary(side->timeline, side->filter);
	tw_cleanup(tw_latency_free) struct tw_latency latency = { 0 };
	if (!tw_latency_of_summary(side->timeline, side->filter, &latency, err))
		return false;
	const struct tw_distribution *all = &latency.distribution;
	bool nests = false, stepped = summary->unit == TW_UNIT_INSTRUCTIONS;
	uint64_t outermost = count_outermost(side, &nests);
	// The sums of the selection are those of whole calls only if nothing is missing from them.
	bool sums_are_whole = !latency.cut && !summary->lacks_stacks;
	double instructions = sums_are_whole ? total->instructions : NAN;
	total->instructions = 0;
	if (nests) {
		total->calls = outermost;
		total->bound |= !sums_are_whole;
		add_calls(total, side->metric, outermost, (double)total->self, instructions, NAN);
		return true;
	}
	double time = all->mean * (double)all->calls;
	total->calls = all->calls;
	add_calls(total, side->metric, all->calls, time,
		  stepped ? time / TW_TIME_SCALE : instructions, margin_of(all, all->calls));
	if (side->metric == TW_METRIC_TIME || stepped) {
		*calls = latency.distribution;
		latency.distribution = (struct tw_distribution){ 0 };
	}
	return true;
}
