#include "decoder/timeline/push.h"

#include "base/cleanup.h"
#include "decoder/timeline/branches.h"
#include "decoder/timeline/calls.h"

static double cycles_per_ns;

double tw_timeline_cycles_per_ns(const struct tw_timeline *timeline)
{
	(void)timeline;
	return cycles_per_ns;
}

bool tw_timeline_walk(struct tw_timeline *timeline, const struct tw_filter *filter, int order,
		      const struct tw_span_sink *sink, struct tw_error *err)
{
	if (sink->sums)
		return tw_timeline_sum(timeline, filter, sink->sums, err);
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, order, err);
	while (tw_spans_next_track(&spans)) {
		if (sink->begin && !sink->begin(sink->context, spans.track, err))
			return false;
		while (tw_spans_next_batch(&spans)) {
			cycles_per_ns = spans.cycles_per_ns;
			if (sink->spans &&
			    !sink->spans(sink->context, spans.next, spans.end - spans.next, err))
				return false;
		}
		if (!spans.failed && sink->end &&
		    !sink->end(sink->context, spans.track, &spans.totals, err))
			return false;
	}
	return !spans.failed;
}

bool tw_timeline_count(struct tw_timeline *timeline, const struct tw_filter *filter,
		       const struct tw_span_sink *sink, struct tw_error *err)
{
	return tw_timeline_walk(timeline, filter, TW_NO_SPANS, sink, err);
}

bool tw_invocations_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
			 tw_invocation_fn *take, void *context, struct tw_error *err)
{
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, filter, err);
	for (const struct tw_call *call; (call = tw_calls_next(&calls));)
		if (!take(context, call, err))
			return false;
	return !calls.failed;
}

bool tw_branch_walk_after(struct tw_timeline *timeline, const struct tw_filter *filter,
			  const struct tw_flow_sink *sink, struct tw_branch *before,
			  struct tw_error *err)
{
	tw_cleanup(tw_branches_close) struct tw_branch_cursor branches =
		tw_branches_open(timeline, filter, err);
	while (tw_branches_next_track(&branches)) {
		if (sink->begin && !sink->begin(sink->context, branches.track, err))
			return false;
		for (const struct tw_branch_batch *batch; (batch = tw_branches_next(&branches));) {
			*before = branches.before;
			if (!sink->branches(sink->context, batch, err))
				return false;
		}
		if (!branches.failed && sink->end &&
		    !sink->end(sink->context, branches.track, &branches.flow.totals, err))
			return false;
	}
	return !branches.failed;
}

bool tw_branch_walk(struct tw_timeline *timeline, const struct tw_filter *filter,
		    const struct tw_flow_sink *sink, struct tw_error *err)
{
	struct tw_branch before;
	return tw_branch_walk_after(timeline, filter, sink, &before, err);
}
