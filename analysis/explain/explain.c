/* explain.c: picks the slow call and the typical ones, and compares them. */
#include "analysis/explain/explain.h"

#include "analysis/explain/outside.h"
#include "base/cleanup.h"

#include <string.h>

#define SAMPLE_SIZE 1024

typedef TW_VEC(struct tw_call) call_list;

// Takes a uniform sample of the other whole calls, and counts them. If any lie in snapshots that
// were saved as typical, only those count.
static bool sample_calls(struct tw_timeline *timeline, const struct tw_filter *population,
			 call_list *sample, struct tw_explanation *out, struct tw_error *err)
{
	__auto_type snapshots = &tw_timeline_recording(timeline)->snapshots;
	bool only_typical = false;
	tw_cleanup(tw_calls_close) struct tw_call_cursor calls =
		tw_calls_open(timeline, population, err);
	for (const struct tw_call *call; (call = tw_calls_next(&calls));) {
		if (call->nested || call->span.flags & TW_SPAN_CUT || call->recorded ||
		    call->span.id == out->slow.span.id)
			continue;
		uint32_t snapshot = call->track->snapshot;
		bool typical = snapshot < snapshots->len &&
			       snapshots->items[snapshot].reason == TW_REASON_TYPICAL;
		if (typical && !only_typical)
			out->compared = sample->len = 0;
		only_typical |= typical;
		if (typical != only_typical)
			continue;
		// Reservoir sampling, with a hash for a random number so that the answer repeats.
		uint64_t seen = ++out->compared;
		uint64_t slot =
			seen <= SAMPLE_SIZE ? seen - 1 : tw_hash_bytes(&seen, sizeof(seen)) % seen;
		if (slot >= SAMPLE_SIZE)
			continue;
		if (!tw_vec_fill(sample, slot + 1))
			return tw_fail_memory(err);
		sample->items[slot] = *call;
	}
	return !calls.failed;
}

static int fastest_first(const void *a, const void *b)
{
	const struct tw_call *left = a, *right = b;
	int order = TW_COMPARE(tw_call_time(left), tw_call_time(right));
	return order ? order : TW_COMPARE(left->span.id, right->span.id);
}

// The typical calls are the fifth of the others that lie nearest to their median, less those
// with a gap, if that leaves any.
static bool pick_typical(struct tw_timeline *timeline, const struct tw_filter *population,
			 struct tw_map *ids, struct tw_explanation *out, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) call_list sample = { 0 };
	if (!sample_calls(timeline, population, &sample, out, err))
		return false;
	if (!sample.len)
		return true;
	tw_vec_sort(&sample, fastest_first);
	size_t middle = (sample.len - 1) / 2, reach = sample.len / 10;
	const struct tw_call *median = &sample.items[middle], *nearest = NULL;
	for (const struct tw_call *call = median - reach; call <= median + reach; call++)
		if (!(call->span.flags & TW_SPAN_HAS_GAP) &&
		    (!nearest || labs(call - median) < labs(nearest - median)))
			nearest = call;
	out->typical = nearest ? *nearest : *median;
	for (const struct tw_call *call = median - reach; call <= median + reach; call++)
		if (!(nearest && call->span.flags & TW_SPAN_HAS_GAP) &&
		    !tw_map_set(ids, call->span.id, true))
			return tw_fail_memory(err);
	return true;
}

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

bool tw_explain(struct tw_timeline *timeline, const struct tw_filter *filter,
		struct tw_explanation *out, struct tw_error *err)
{
	if (!pick_slow(timeline, filter, &out->slow, err))
		return false;
	if (!out->slow.track)
		return tw_fail(err, TW_NOT_FOUND, "'tickwise report' lists the functions that ran",
			       "no such call%s%s is in the trace", filter->function ? " of " : "",
			       filter->function ? filter->function : "");
	out->unseen = TW_MAX(tw_call_time(&out->slow) - tw_call_traced_time(&out->slow), 0);
	out->wrapped = tw_call_has_wrapped(timeline, &out->slow);
	struct tw_filter population = { .function = filter->function,
					.inlined = filter->inlined,
					.on_cpu = filter->on_cpu };
	out->on_cpu = filter->on_cpu;
	if (!population.function || tw_func_is_pattern(population.function))
		population.function =
			tw_function_name(tw_timeline_functions(timeline), out->slow.span.function);
	tw_cleanup(tw_map_free) struct tw_map typical = { 0 };
	tw_cleanup(tw_vec_free) tw_cost_tree tree = { 0 };
	tw_cleanup(tw_vec_free) tw_node_samples samples = { 0 };
	if (!pick_typical(timeline, &population, &typical, out, err) ||
	    !tw_cost_tree_build(timeline, &out->slow, &population, &typical, &tree, &samples,
				err) ||
	    !tw_divergence_find(timeline, &out->slow, &out->typical, filter->inlined,
				&out->divergence, err) ||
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
