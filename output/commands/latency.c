/* latency.c: shows how long the calls of the chosen function take. */
#include "output/commands/latency.h"

#include "analysis/latency/distribution.h"
#include "base/cleanup.h"
#include "decoder/timeline/calls.h"

#include <math.h>
#include <string.h>

#define SLOWEST_LISTED 5
#define BAR_COLUMNS 40

struct latency {
	const struct tw_query *query;
	struct tw_distribution of_run, of_snapshots;
	const struct tw_distribution *spread; // the one that is shown
	const char *name;
	uint64_t cut, listed;
	TW_VEC(struct tw_call) slowest;
	tw_time least_listed;
};

static void free_latency(struct latency *latency)
{
	tw_distribution_free(&latency->of_run);
	tw_distribution_free(&latency->of_snapshots);
	tw_vec_free(&latency->slowest);
}

static int slowest_first(const void *a, const void *b)
{
	const struct tw_call *left = a, *right = b;
	int order = TW_COMPARE(tw_call_time(right), tw_call_time(left));
	return order ? order : TW_COMPARE(left->span.id, right->span.id);
}

static void trim_slowest(struct latency *latency)
{
	tw_vec_sort(&latency->slowest, slowest_first);
	if (latency->slowest.len < latency->listed)
		return;
	latency->slowest.len = latency->listed;
	latency->least_listed = tw_call_time(tw_vec_last(&latency->slowest)) + 1;
}

static bool take_call(void *context, const struct tw_call *call, struct tw_error *err)
{
	struct latency *latency = context;
	const char *name = tw_function_name(tw_timeline_functions(latency->query->timeline),
					    call->span.function);
	// Several overloads go by the name that was typed.
	latency->name =
		!latency->name || latency->name == name ? name : latency->query->filter.function;
	tw_time time = tw_call_time(call);
	bool cut = call->span.flags & TW_SPAN_CUT;
	// The slow call that a trigger caught is worth a look, even if its start was overwritten.
	if (time >= latency->least_listed && (!cut || call->span.flags & TW_SPAN_TRIGGER)) {
		if (!tw_vec_push(&latency->slowest, *call))
			return tw_fail_memory(err);
		if (latency->slowest.len / 2 >= latency->listed)
			trim_slowest(latency);
	}
	latency->cut += cut;
	tw_time doubt = TW_MAX(time - call->span.duration_min, call->span.duration_max - time);
	return cut || tw_distribution_add(&latency->of_snapshots, time, doubt, err);
}

static bool asks_for_whole_run(const struct latency *latency)
{
	const struct tw_filter *filter = &latency->query->filter;
	const char *trigger = tw_timeline_recording(latency->query->timeline)->setup.trigger;
	if (!trigger || latency->query->unit != TW_UNIT_NS || filter->snapshot || filter->thread ||
	    filter->from || filter->until)
		return false;
	return !strcmp(trigger, filter->function) || tw_name_matches(latency->name, trigger);
}

static bool gather(struct latency *latency, struct tw_error *err)
{
	const struct tw_query *query = latency->query;
	if (!tw_invocations_walk(query->timeline, &query->filter, take_call, latency, err) ||
	    !tw_distribution_seal(&latency->of_snapshots, err))
		return false;
	trim_slowest(latency);
	if (!latency->name)
		latency->name = query->filter.function;
	if (asks_for_whole_run(latency) &&
	    !tw_distribution_of_run(tw_timeline_recording(query->timeline), &latency->of_run, err))
		return false;
	latency->spread = latency->of_run.calls ? &latency->of_run : &latency->of_snapshots;
	if (latency->spread->calls)
		return true;
	return tw_fail(err, TW_NOT_FOUND,
		       latency->cut ? "record more history with --buffer, or use --region"
				    : "'tickwise report' lists the functions that ran",
		       "%s of %s is in the trace%s", latency->cut ? "no whole call" : "no call",
		       latency->name, latency->cut ? ", only parts" : "");
}

static bool write_figures(const struct latency *latency, struct tw_error *err)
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
	};
	static const uint64_t tails[] = { 2, 10, 100, 1000, 10000 };
	const struct tw_distribution *spread = latency->spread;
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(&latency->query->display, columns, TW_COUNT(columns),
			   latency->query->unit, &table, err))
		return false;
	tw_table_text(table, latency->name);
	tw_table_text(table, spread == &latency->of_run ? "run" : "snapshots");
	tw_table_count(table, spread->calls);
	tw_table_time(table, spread->min);
	for (size_t i = 0; i < TW_COUNT(tails); i++) {
		tw_time time;
		if (tw_distribution_tail(spread, tails[i], &time))
			tw_table_time(table, time);
		else
			tw_table_null(table);
	}
	tw_table_time(table, spread->max);
	tw_table_time(table, tw_time_round(spread->mean));
	if (spread->calls > 1)
		tw_table_time(table, tw_time_round(spread->stddev));
	else
		tw_table_null(table);
	tw_table_time(table, tw_time_round(spread->uncertainty));
	tw_table_unit(table);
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

static bool write_histogram(const struct latency *latency, struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .title = "from" },
		{ .title = "below" },
		{ .title = "calls" },
		{ .title = "", .align = TW_ALIGN_LEFT },
	};
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(&latency->query->display, columns, TW_COUNT(columns),
			   latency->query->unit, &table, err))
		return false;
	struct tw_bins bins = tw_distribution_bins(latency->spread);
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

static bool write_slowest(const struct latency *latency, struct tw_error *err)
{
	static const struct tw_column columns[] = {
		{ .title = "slowest" },
		{ .title = "snapshot" },
		{ .title = "tid" },
		{ .title = "to see it", .align = TW_ALIGN_LEFT },
	};
	const struct tw_query *query = latency->query;
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!tw_table_open(&query->display, columns, TW_COUNT(columns), query->unit, &table, err))
		return false;
	tw_table_line(table, TW_STYLE_PLAIN, "%s", "");
	tw_vec_each(call, &latency->slowest) {
		tw_cleanup(tw_free) char *command = tw_query_command(query, call->span.id);
		if (!command)
			return tw_fail_memory(err);
		tw_table_format(table, "%s%s", tw_duration_mark(call->span.flags),
				tw_show_time(tw_call_time(call), query->unit).text);
		tw_table_id(table, call->track->snapshot + 1);
		tw_table_id(table, (uint32_t)call->track->thread->tid);
		tw_table_text(table, command);
		if (!tw_table_end_row(table, err))
			return false;
	}
	return tw_table_finish(table, err);
}

static void introduce(const struct latency *latency)
{
	const struct tw_query *query = latency->query;
	bool of_run = latency->spread == &latency->of_run;
	tw_display_line(&query->display, TW_STYLE_BOLD, "%s: %s", latency->name,
			of_run ? "every call of the run" : "the calls in the trace");
	if (latency->cut && !of_run)
		tw_display_line(&query->display, TW_STYLE_DIM,
				"Left out: %s that the trace holds only in part.",
				tw_show_count(latency->cut).text);
	if (latency->spread->uncertainty >= 1)
		tw_display_line(
			&query->display, TW_STYLE_DIM, "A single call is known to within ±%s.",
			tw_show_time(tw_time_round(latency->spread->uncertainty), query->unit)
				.text);
	fputc('\n', query->display.stream);
}

bool tw_show_latency(const struct tw_query *query, struct tw_error *err)
{
	tw_cleanup(free_latency) struct latency latency = {
		query, .listed = query->limit ? query->limit : SLOWEST_LISTED
	};
	if (!gather(&latency, err))
		return false;
	if (!tw_query_is_text(query))
		return write_figures(&latency, err);
	introduce(&latency);
	return write_figures(&latency, err) && write_histogram(&latency, err) &&
	       (!latency.slowest.len || write_slowest(&latency, err));
}
