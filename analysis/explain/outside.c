#include "analysis/explain/outside.h"

#include "base/cleanup.h"

// A smaller wait is not worth decoding other threads for.
#define MIN_WAIT_SHARE 0.05

// Marks the nodes whose self time is part of the cause. Parents come before their children.
static void mark_nodes(const tw_cost_tree *tree, const struct tw_cause *cause, bool *inside)
{
	bool subtree = cause->with_callees && !tw_cause_is_wait(cause->kind);
	for (uint32_t i = 0; i < tree->len; i++)
		inside[i] = i == cause->node || (subtree && i && inside[tree->items[i].parent] &&
						 !tree->items[i].is_handler);
}

static bool add_samples(struct tw_timeline *timeline, const struct tw_call *slow,
			const tw_cost_tree *tree, const tw_node_samples *samples,
			struct tw_cause *cause)
{
	const struct tw_sampling *sampling = &tw_timeline_recording(timeline)->setup.sampling;
	tw_cleanup(tw_free) bool *inside = calloc(tree->len, sizeof(*inside));
	if (!inside)
		return false;
	mark_nodes(tree, cause, inside);
	for (uint32_t event = 0; event < sampling->count; event++) {
		uint64_t period = sampling->events[event].period;
		tw_cleanup(tw_vec_free) tw_placed_samples own = { 0 };
		tw_vec_each(each, samples)
			if (each->placed.sample->event == event && inside[each->node] &&
			    !tw_vec_push(&own, each->placed))
				return false;
		for (uint32_t i = 0; i < tree->len; i++)
			if (inside[i])
				cause->samples[event].typical +=
					tree->items[i].sides[TW_TYPICAL].samples[event] *
					(double)period;
		if (!tw_cause_samples_sum(slow->track->thread,
					  tw_timeline_events(timeline, slow->track), &own, period,
					  &cause->samples[event]))
			return false;
	}
	return true;
}

// It is found for the longest of the waits that make up the cause.
static bool add_other_thread(struct tw_timeline *timeline, const struct tw_call *slow,
			     const tw_cost_tree *tree, struct tw_cause *cause, struct tw_error *err)
{
	const struct tw_cost_node *node = &tree->items[cause->node];
	tw_cleanup(tw_vec_free) TW_VEC(uint32_t) frames = { 0 };
	for (uint32_t at = node->parent; at != TW_NO_PATH; at = tree->items[at].parent)
		if (!tree->items[at].entry && tree->items[at].function != TW_FUNCTION_KERNEL &&
		    !tw_vec_push(&frames, tree->items[at].function))
			return tw_fail_memory(err);
	struct tw_wait_site wait = {
		slow->track, node->longest->period, node->longest->preempted, frames.items,
		frames.len,  slow->span.function
	};
	return tw_other_thread_find(timeline, &wait, &cause->other, err);
}

bool tw_causes_add_outside(struct tw_timeline *timeline, const struct tw_call *slow,
			   const tw_cost_tree *tree, const tw_node_samples *samples,
			   tw_causes *causes, struct tw_error *err)
{
	bool all_sampled = tw_is_all_sampled(tw_timeline_events(timeline, slow->track),
					     slow->span.start, slow->span.end);
	tw_vec_each(cause, causes) {
		cause->samples_partial = !all_sampled || cause->partial;
		if (!add_samples(timeline, slow, tree, samples, cause))
			return tw_fail_memory(err);
		if (cause->kind == TW_CAUSE_OFF_CPU && tree->items[cause->node].longest &&
		    cause->share >= MIN_WAIT_SHARE &&
		    !add_other_thread(timeline, slow, tree, cause, err))
			return false;
	}
	return true;
}
