/* branches.c: the branches that lie inside a choice.
 *
 * Many branches can share one time, so chosen calls are found in the flow by instruction count. */
#include "decoder/timeline/branches.h"

#include "base/cleanup.h"

// The instructions of a track after the `after`th, up to the `last`th.
struct range {
	uint64_t after, last;
};

struct walk {
	struct tw_timeline *timeline;
	const struct tw_filter *filter;
	const struct tw_flow_sink *sink;
	struct tw_branch *before;
	struct tw_flow *flow;
	tw_time_ranges stretches;
	size_t next_stretch;
	bool by_call;
	TW_VEC(struct range) ranges; // the chosen calls of the track
	size_t next_range;
	uint64_t instructions;
	tw_time from, until;
};

static void free_walk(struct walk *walk)
{
	tw_vec_free(&walk->stretches);
	tw_vec_free(&walk->ranges);
}

static bool in_chosen_call(struct walk *walk, const struct tw_branch *branch)
{
	walk->instructions += branch->instructions;
	// An event that is no instruction, such as a resume, belongs with the instruction after it.
	bool between = branch->kind == TW_BRANCH_RESUME || branch->kind == TW_BRANCH_INTERRUPT;
	uint64_t number = walk->instructions + between;
	for (; walk->next_range < walk->ranges.len; walk->next_range++)
		if (number <= walk->ranges.items[walk->next_range].last)
			return number > walk->ranges.items[walk->next_range].after;
	return false;
}

static bool is_chosen(struct walk *walk, const struct tw_branch *branch)
{
	return (!walk->by_call || in_chosen_call(walk, branch)) && branch->time >= walk->from &&
	       branch->time <= walk->until;
}

static bool pass_runs(struct walk *walk, const struct tw_branch_batch *batch, struct tw_error *err)
{
	const struct tw_flow_sink *sink = walk->sink;
	if (!walk->by_call && batch->items->time >= walk->from &&
	    batch->items[batch->len - 1].time <= walk->until)
		return sink->branches(sink->context, batch, err);
	struct tw_branch_batch run = *batch;
	run.len = 0;
	for (size_t i = 0; i <= batch->len; i++) {
		if (i < batch->len && is_chosen(walk, &batch->items[i])) {
			run.len++;
		} else if (run.len) {
			run.items = batch->items + i - run.len;
			if (run.items != batch->items)
				*walk->before = run.items[-1];
			if (!sink->branches(sink->context, &run, err))
				return false;
			run.len = 0;
		}
	}
	return true;
}

static bool pass_branches(void *context, const struct tw_branch_batch *batch, struct tw_error *err)
{
	struct walk *walk = context;
	bool ok = pass_runs(walk, batch, err);
	*walk->before = batch->items[batch->len - 1];
	return ok;
}

static bool begin_flow(void *context, const struct tw_track *track, struct tw_error *err)
{
	struct walk *walk = context;
	tw_time start = tw_timeline_snapshot_start(walk->timeline, track->snapshot);
	walk->from = tw_time_sum(start, walk->filter->from);
	walk->until = walk->filter->until ? tw_time_sum(start, walk->filter->until) : TW_TIME_MAX;
	walk->instructions = walk->next_range = 0;
	*walk->before = (struct tw_branch){ .kind = TW_BRANCH_GAP };
	return !walk->sink->begin || walk->sink->begin(walk->sink->context, track, err);
}

static bool end_flow(void *context, const struct tw_track *track, const struct tw_totals *totals,
		     struct tw_error *err)
{
	struct walk *walk = context;
	tw_timeline_saw(walk->timeline, track, totals);
	return !walk->sink->end || walk->sink->end(walk->sink->context, track, totals, err);
}

static bool walk_flow(struct walk *walk, const struct tw_time_range *stretches, size_t count,
		      struct tw_error *err)
{
	struct tw_flow_sink sink = { walk, begin_flow, pass_branches, end_flow };
	return tw_flow_walk(walk->flow, stretches, count, TW_DETAIL_BRANCHES, &sink, err);
}

static bool add_calls(void *context, const struct tw_span *spans, size_t len, struct tw_error *err)
{
	struct walk *walk = context;
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		struct range range = { span->first_instruction,
				       span->first_instruction + span->instructions };
		bool apart = !walk->ranges.len || range.after > tw_vec_last(&walk->ranges)->last;
		if (apart && !tw_vec_push(&walk->ranges, range))
			return tw_fail_memory(err);
		struct range *joined = tw_vec_last(&walk->ranges);
		joined->last = TW_MAX(joined->last, range.last);
	}
	return true;
}

static bool end_calls(void *context, const struct tw_track *track, const struct tw_totals *totals,
		      struct tw_error *err)
{
	(void)totals;
	struct walk *walk = context;
	for (; walk->ranges.len && walk->next_stretch < walk->stretches.len; walk->next_stretch++) {
		const struct tw_time_range *stretch = &walk->stretches.items[walk->next_stretch];
		if (stretch->track != track)
			continue;
		if (!walk_flow(walk, stretch, 1, err))
			return false;
		walk->ranges.len = 0;
	}
	return true;
}

bool tw_branch_walk_after(struct tw_timeline *timeline, const struct tw_filter *filter,
			  const struct tw_flow_sink *sink, struct tw_branch *before,
			  struct tw_error *err)
{
	tw_cleanup(free_walk) struct walk walk = { timeline, filter, sink, before,
						   .by_call = filter->function ||
							      filter->call != TW_CALL_ANY };
	if (!tw_timeline_flow(timeline, &walk.flow, err) ||
	    !tw_timeline_ranges(timeline, filter, &walk.stretches, err))
		return false;
	if (!walk.by_call)
		return walk_flow(&walk, walk.stretches.items, walk.stretches.len, err);
	struct tw_span_sink calls = { &walk, .spans = add_calls, .end = end_calls };
	return tw_timeline_walk(timeline, filter, TW_BY_ENTRY, &calls, err);
}

bool tw_branch_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
		    const struct tw_flow_sink *sink, struct tw_error *err)
{
	struct tw_branch before;
	return tw_branch_walk_after(timeline, filter, sink, &before, err);
}
