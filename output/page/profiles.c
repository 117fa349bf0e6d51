#include "output/page/profiles.h"

#include "analysis/latency/by_function.h"
#include "analysis/profile/flame.h"
#include "analysis/profile/groups.h"
#include "base/cleanup.h"
#include "output/page/json.h"

// A flame graph with more call paths keeps the widest.
#define MAX_PATHS 200000

static bool add_function(struct tw_buffer *out, struct tw_export *job, const char *key,
			 uint32_t function, struct tw_error *err)
{
	const struct tw_label *label = tw_label_of(&job->labels, function);
	if (!label)
		return tw_fail_memory(err);
	tw_json_number(out, key, label->id - 1);
	return true;
}

static void add_latency(struct tw_buffer *out, const struct tw_function_latency *latency)
{
	static const char *const bases[] = {
		[TW_BASIS_TRACE] = "trace", [TW_BASIS_ROUNDED] = "rounded", [TW_BASIS_RUN] = "run"
	};
	const struct tw_distribution *distribution = &latency->distribution;
	tw_json_open(out, "latency", "{");
	tw_json_text(out, "basis", bases[latency->basis]);
	tw_json_number(out, "calls", (int64_t)distribution->calls);
	tw_json_open(out, "stats", "{");
	tw_json_number(out, "min", distribution->min);
	tw_time time;
	for (enum tw_stat stat = TW_STAT_P50; stat <= TW_STAT_MAX; stat++)
		if (tw_distribution_stat(distribution, stat, &time))
			tw_json_number(out, tw_stat_name(stat), time);
	tw_json_close(out, "}");
	struct tw_bins bins = tw_distribution_bins(distribution);
	tw_json_open(out, "edges", "[");
	for (size_t i = 0; i <= bins.count; i++)
		tw_json_number(out, NULL, bins.edges[i]);
	tw_json_close(out, "]");
	tw_json_open(out, "counts", "[");
	for (size_t i = 0; i < bins.count; i++)
		tw_json_number(out, NULL, (int64_t)bins.calls[i]);
	tw_json_close(out, "]}");
}

static void add_cost(struct tw_buffer *out, const struct tw_group *group, uint32_t sampled)
{
	tw_json_number(out, "calls", (int64_t)group->cost.calls);
	tw_json_number(out, "self", group->cost.self);
	tw_json_number(out, "total", group->cost.total);
	tw_json_bool(out, "partial", group->partial);
	tw_json_bool(out, "samplesPartial", group->events.partial);
	tw_json_open(out, "samples", "[");
	for (uint32_t event = 0; event < sampled; event++)
		tw_json_number(out, NULL, (int64_t)group->events.samples[event]);
	tw_json_close(out, "]");
}

static bool add_costs(struct tw_buffer *out, struct tw_export *job, const struct tw_filter *filter,
		      uint64_t *spans, struct tw_error *err)
{
	uint32_t sampled =
		filter->summary ? 0 : tw_timeline_recording(job->timeline)->setup.sampling.count;
	struct tw_group_options options = { .with_events = sampled };
	tw_cleanup(tw_vec_free) tw_groups groups = { 0 };
	tw_cleanup(tw_function_latencies_free) tw_function_latencies latencies = { 0 };
	if (!tw_groups_build(job->timeline, filter, &options, 0, &groups, err) ||
	    !tw_latency_by_function(job->timeline, filter, &latencies, err))
		return false;
	*spans = 0;
	tw_json_open(out, "costs", "[");
	tw_vec_each(group, &groups) {
		*spans += group->cost.spans;
		tw_json_open(out, NULL, "{");
		if (!add_function(out, job, "fn", group->function, err))
			return false;
		add_cost(out, group, sampled);
		if (group->function < latencies.len &&
		    latencies.items[group->function].distribution.calls)
			add_latency(out, &latencies.items[group->function]);
		tw_json_close(out, "}");
	}
	tw_json_close(out, "]");
	return true;
}

static bool add_paths(struct tw_buffer *out, struct tw_export *job, const struct tw_filter *filter,
		      struct tw_error *err)
{
	struct tw_flame flame = { 0 };
	bool ok = tw_flame_build(job->timeline, filter, MAX_PATHS, &flame, err);
	tw_json_number(out, "omittedPaths", (int64_t)flame.omitted);
	tw_json_open(out, "paths", "[");
	for (size_t i = 0; ok && i < flame.paths.len; i++) {
		const struct tw_path *path = &flame.paths.items[i].path;
		tw_json_open(out, NULL, "[");
		tw_json_number(out, NULL, path->parent == TW_NO_PATH ? -1 : (int64_t)path->parent);
		ok = add_function(out, job, NULL, path->function, err);
		tw_json_number(out, NULL, (int64_t)path->calls);
		tw_json_number(out, NULL, path->self);
		tw_json_number(out, NULL, path->total);
		tw_json_number(out, NULL, flame.paths.items[i].off_cpu);
		tw_json_close(out, "]");
	}
	tw_json_close(out, "]");
	tw_vec_free(&flame.paths);
	return ok;
}

bool tw_page_add_profile(struct tw_buffer *out, struct tw_export *job,
			 const struct tw_filter *filter, uint64_t *spans, struct tw_error *err)
{
	const struct tw_summary *summary = tw_timeline_summary(job->timeline, filter);
	tw_json_open(out, NULL, "{");
	tw_json_bool(out, "summary", summary);
	tw_json_bool(out, "lacksStacks", summary && summary->lacks_stacks);
	struct tw_export scoped = { job->timeline, .filter = filter };
	unsigned losses;
	tw_cleanup(tw_buffer_free) struct tw_buffer partial = { 0 };
	if (!add_costs(out, job, filter, spans, err) || !add_paths(out, job, filter, err) ||
	    !tw_export_losses(&scoped, &losses, &partial, err))
		return false;
	tw_json_text(out, "partial", (const char *)partial.data);
	tw_json_close(out, "}");
	return true;
}
