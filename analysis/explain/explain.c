/* explain.c: picks the slow call and the typical ones, and compares them. */
#include "analysis/explain/explain.h"

#include "analysis/explain/outside.h"
#include "base/cleanup.h"
#include "base/wording.h"

#include <string.h>

// Probes time a call into a library from its call site, so they know the function by name alone.
static bool is_in_library(struct tw_timeline *timeline, const struct tw_explanation *found)
{
	struct tw_functions *functions = tw_timeline_functions(timeline);
	const struct tw_cause *cause = found->causes.items;
	uint32_t function = cause->hottest ? cause->hottest : cause->function;
	return strcmp(tw_function_image_name(functions, function),
		      tw_function_image_name(functions, found->slow.span.function)) != 0;
}

static enum tw_caveat find_caveat(struct tw_timeline *timeline, const struct tw_explanation *found)
{
	const struct tw_span *slow = &found->slow.span;
	if (!found->causes.len)
		return TW_CAVEAT_NONE;
	if (found->typical.track && !(slow->flags & TW_SPAN_CUT) &&
	    slow->duration_min <= found->typical.span.duration_max)
		return TW_CAVEAT_UNCERTAINTY;
	if (found->causes.items->wait.preempted)
		return TW_CAVEAT_PREEMPTED;
	enum tw_cause_kind kind = found->causes.items->kind;
	const struct tw_setup *setup = &tw_timeline_recording(timeline)->setup;
	if (tw_source_caps(setup->source)->has_branches)
		return TW_CAVEAT_NONE;
	if ((kind == TW_CAUSE_SELF_TIME || kind == TW_CAUSE_NEW_CALLEE) &&
	    !setup->sampling.tracepoints && is_in_library(timeline, found))
		return TW_CAVEAT_NO_SYSCALLS;
	return kind == TW_CAUSE_SELF_TIME ? TW_CAVEAT_NO_BRANCHES : TW_CAVEAT_NONE;
}

// Of several triggers, the one that fired lies inside any other, which is slow only by holding it.
static bool pick_slow(struct tw_timeline *timeline, const struct tw_filter *filter,
		      struct tw_call *out, struct tw_error *err)
{
	const char *trigger = tw_timeline_recording(timeline)->setup.trigger;
	struct tw_filter fired = *filter;
	fired.call = TW_CALL_TRIGGER;
	bool prefers_fired = filter->call == TW_CALL_ANY && filter->function && trigger &&
			     !strcmp(trigger, filter->function) && tw_func_is_pattern(trigger);
	if (prefers_fired && !tw_slowest_call(timeline, &fired, out, err))
		return false;
	return (prefers_fired && out->track) || tw_slowest_call(timeline, filter, out, err);
}

// Whether the slow call is just the slowest of those that it is compared with.
static bool selects_population(const struct tw_filter *filter)
{
	return filter->function && !tw_func_is_pattern(filter->function) &&
	       filter->call == TW_CALL_ANY && !filter->snapshot && !filter->thread &&
	       !filter->from && !filter->until;
}

// `all` becomes the filter for the calls that the slow one is compared with.
static bool pick_calls(struct tw_timeline *timeline, const struct tw_filter *filter,
		       struct tw_filter *all, struct tw_population *out, struct tw_error *err)
{
	*all = (struct tw_filter){ .function = filter->function,
				   .inlined = filter->inlined,
				   .on_cpu = filter->on_cpu };
	bool together = selects_population(filter);
	if (!together && !pick_slow(timeline, filter, &out->slow, err))
		return false;
	if (out->slow.track && (!all->function || tw_func_is_pattern(all->function)))
		all->function =
			tw_function_name(tw_timeline_functions(timeline), out->slow.span.function);
	if ((together || out->slow.track) && !tw_population_read(timeline, all, out, err))
		return false;
	return out->slow.track ||
	       tw_fail(err, TW_NOT_FOUND, TW_SEE_REPORT, "no such call%s%s is in the trace",
		       filter->function ? " of " : "", filter->function ? filter->function : "");
}

bool tw_explain(struct tw_timeline *timeline, const struct tw_filter *filter,
		struct tw_explanation *out, struct tw_error *err)
{
	struct tw_filter all;
	tw_cleanup(tw_population_free) struct tw_population population = { 0 };
	if (!pick_calls(timeline, filter, &all, &population, err))
		return false;
	out->slow = population.slow;
	out->typical = population.median;
	out->compared = population.compared;
	out->unseen = TW_MAX(tw_call_time(&out->slow) - tw_call_traced_time(&out->slow), 0);
	out->wrapped = tw_call_has_wrapped(timeline, &out->slow);
	out->holds = tw_holds_in(timeline, &out->slow);
	out->on_cpu = filter->on_cpu;
	tw_cleanup(tw_vec_free) tw_cost_tree tree = { 0 };
	tw_cleanup(tw_vec_free) tw_node_samples samples = { 0 };
	if (!tw_cost_tree_build(timeline, &all, &population, &tree, &samples, err) ||
	    !tw_divergence_find(timeline, &out->slow, &out->typical, filter, &out->divergence,
				err) ||
	    !tw_causes_find(timeline, &tree, &out->divergence, out->unseen, &out->causes, err) ||
	    !tw_causes_add_outside(timeline, &out->slow, &tree, &samples, &out->causes, err))
		return false;
	tw_time slow = tw_call_time(&out->slow), median = tw_call_time(&out->typical);
	out->slowdown = median ? (double)slow / (double)median : 0;
	out->slower = slow > median && tw_time_sum(tw_cost_tree_extra(&tree), out->unseen) > 0;
	out->in_gaps = tw_time_round(tree.items->sides[TW_SLOW].gaps);
	// Most calls differ a little from each other, so the first divergence may not matter.
	const struct tw_addr_location *first = &out->divergence.first;
	const struct tw_addr_location *turn = out->causes.len ? &out->causes.items->turn : first;
	out->later_turn = turn->function &&
			  (turn->function != first->function || turn->offset != first->offset);
	out->caveat = find_caveat(timeline, out);
	return true;
}

void tw_explanation_free(struct tw_explanation *explanation)
{
	tw_vec_free(&explanation->causes);
	tw_divergence_free(&explanation->divergence);
}
