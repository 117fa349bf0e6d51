/* explain.c: picks the slow call and the typical ones, and compares them. */
#include "analysis/explain/explain.h"

#include "base/cleanup.h"

#define SAMPLE_SIZE 1024

// An even sample of the other calls, of bounded size.
struct call_sample {
	const struct tw_recording *recording;
	uint64_t slow_id;
	bool from_typical; // it is of the snapshots that were taken to compare with
	uint64_t seen;
	TW_VEC(struct tw_call) calls;
};

static void free_sample(struct call_sample *sample)
{
	tw_vec_free(&sample->calls);
}

static bool keep_slowest(void *context, const struct tw_call *call, struct tw_error *err)
{
	(void)err;
	struct tw_call *slow = context;
	if (!call->nested && (!slow->track || tw_call_time(call) > tw_call_time(slow)))
		*slow = *call;
	return true;
}

static bool add_to_sample(void *context, const struct tw_call *call, struct tw_error *err)
{
	struct call_sample *sample = context;
	if (call->nested || call->span.flags & TW_SPAN_CUT || call->span.id == sample->slow_id)
		return true;
	const struct tw_recording *recording = sample->recording;
	bool typical =
		call->track->snapshot < recording->snapshots.len &&
		recording->snapshots.items[call->track->snapshot].reason == TW_REASON_TYPICAL;
	if (typical && !sample->from_typical)
		sample->seen = sample->calls.len = 0;
	sample->from_typical |= typical;
	if (typical != sample->from_typical)
		return true;
	if (++sample->seen <= SAMPLE_SIZE)
		return tw_vec_push(&sample->calls, *call) || tw_fail_memory(err);
	// Reservoir sampling. A hash stands in for chance, so that the answer repeats.
	uint64_t slot = tw_hash_bytes(&sample->seen, sizeof(sample->seen)) % sample->seen;
	if (slot < SAMPLE_SIZE)
		sample->calls.items[slot] = *call;
	return true;
}

static int quickest_first(const void *a, const void *b)
{
	const struct tw_call *left = a, *right = b;
	int order = TW_COMPARE(tw_call_time(left), tw_call_time(right));
	return order ? order : TW_COMPARE(left->span.id, right->span.id);
}

// The typical calls are the fifth of the others that lie nearest to their median.
static bool pick_typical(struct tw_timeline *timeline, const struct tw_filter *population,
			 struct tw_map *ids, struct tw_explanation *out, struct tw_error *err)
{
	tw_cleanup(free_sample) struct call_sample sample = { tw_timeline_recording(timeline),
							      .slow_id = out->slow.span.id };
	if (!tw_invocations_walk(timeline, population, add_to_sample, &sample, err))
		return false;
	out->compared = sample.seen;
	if (!sample.calls.len)
		return true;
	tw_vec_sort(&sample.calls, quickest_first);
	size_t middle = (sample.calls.len - 1) / 2, reach = sample.calls.len / 10;
	out->typical = sample.calls.items[middle];
	for (size_t i = middle - reach; i <= middle + reach; i++)
		if (!tw_map_set(ids, sample.calls.items[i].span.id, true))
			return tw_fail_memory(err);
	return true;
}

static enum tw_caveat find_caveat(const struct tw_explanation *found)
{
	const struct tw_span *slow = &found->slow.span;
	if (slow->flags & TW_SPAN_CUT_START)
		return TW_CAVEAT_CUT_START;
	if (!found->causes.len)
		return TW_CAVEAT_NONE;
	if (found->typical.track && slow->duration_min <= found->typical.span.duration_max)
		return TW_CAVEAT_UNCERTAINTY;
	bool self_time = found->causes.items->kind == TW_CAUSE_SELF_TIME;
	return self_time && !slow->instructions ? TW_CAVEAT_NO_BRANCHES : TW_CAVEAT_NONE;
}

bool tw_explain(struct tw_timeline *timeline, const struct tw_filter *filter,
		struct tw_explanation *out, struct tw_error *err)
{
	if (!tw_invocations_walk(timeline, filter, keep_slowest, &out->slow, err))
		return false;
	if (!out->slow.track)
		return tw_fail(err, TW_NOT_FOUND, "'tickwise report' lists the functions that ran",
			       "no such call%s%s is in the trace", filter->function ? " of " : "",
			       filter->function ? filter->function : "");
	struct tw_filter population = { .function = filter->function, .inlined = filter->inlined };
	if (!population.function)
		population.function =
			tw_function_name(tw_timeline_functions(timeline), out->slow.span.function);
	tw_cleanup(tw_map_free) struct tw_map typical = { 0 };
	tw_cleanup(tw_vec_free) tw_cost_tree tree = { 0 };
	if (!pick_typical(timeline, &population, &typical, out, err) ||
	    !tw_cost_tree_build(timeline, &out->slow, &population, &typical, &tree, err) ||
	    !tw_divergence_find(timeline, &out->slow, &out->typical, filter->inlined,
				&out->divergence, err) ||
	    !tw_causes_find(timeline, &tree, &out->divergence, &out->causes, err))
		return false;
	tw_time slow = tw_call_time(&out->slow), median = tw_call_time(&out->typical);
	out->slowdown = median ? (double)slow / (double)median : 0;
	out->slower = slow > median && tw_cost_tree_extra(&tree) > 0;
	// Most calls differ a little from each other, so the first divergence may not matter.
	const struct tw_addr_location *first = &out->divergence.first;
	const struct tw_addr_location *turn = out->causes.len ? &out->causes.items->turn : first;
	out->later_turn = turn->function &&
			  (turn->function != first->function || turn->offset != first->offset);
	out->caveat = find_caveat(out);
	return true;
}

void tw_explanation_free(struct tw_explanation *explanation)
{
	tw_vec_free(&explanation->causes);
	tw_divergence_free(&explanation->divergence);
}
