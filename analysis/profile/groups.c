/* groups.c: sums spans by function, image, source file or thread. */
#include "analysis/profile/groups.h"

#include "analysis/profile/ancestry.h"
#include "analysis/profile/call_tree.h"
#include "analysis/profile/event_sums.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "decoder/timeline/filter.h"
#include "decoder/timeline/losses.h"
#include "decoder/timeline/spans.h"

#include <string.h>

struct group_builder {
	struct tw_functions *functions;
	struct tw_group_options options;
	tw_groups *groups;
	const struct tw_thread *thread;
	struct tw_map keys;           // a tid or the hash of a name, to its group + 1
	TW_VEC(uint32_t) of_function; // group + 1
	TW_VEC(uint32_t) active;      // for each group, how many of its spans are open
	tw_ancestry open;             // `data` is the span's group
	struct tw_event_sums events;  // by group; by function if that is the grouping
};

static void free_builder(struct group_builder *builder)
{
	tw_map_free(&builder->keys);
	tw_vec_free(&builder->of_function);
	tw_vec_free(&builder->active);
	tw_vec_free(&builder->open);
	tw_event_sums_free(&builder->events);
}

// Finds or adds a group. If another name has taken `key`, the keys after it are tried.
static bool find_group(struct group_builder *builder, uint64_t key, const char *name,
		       uint32_t function, uint32_t *out)
{
	uint64_t *found;
	while ((found = tw_map_insert(&builder->keys, key++)) && *found)
		if (!strcmp(builder->groups->items[*found - 1].name, name))
			break;
	if (!found)
		return false;
	if (!*found) {
		struct tw_group group = { name, function, .thread = builder->thread };
		if (!tw_vec_push(builder->groups, group) || !tw_vec_push(&builder->active, 0))
			return false;
		*found = builder->groups->len;
	}
	*out = *found - 1;
	return true;
}

static const char *group_name(struct group_builder *builder, uint32_t function)
{
	struct tw_line line;
	if (function < TW_FUNCTION_FIRST)
		return tw_function_name(builder->functions, function);
	if (builder->options.grouping == TW_BY_FILE)
		return tw_function_line(builder->functions, function, &line) ? line.file
									     : "[no source]";
	const char *image = tw_function_image_name(builder->functions, function);
	return *image ? image : "[no image]";
}

static bool group_of(struct group_builder *builder, uint32_t function, uint32_t *out)
{
	if (!tw_vec_fill(&builder->of_function, (size_t)function + 1))
		return false;
	uint32_t *known = &builder->of_function.items[function];
	if (!*known && builder->options.grouping == TW_BY_FUNCTION) {
		struct tw_group group = { tw_function_name(builder->functions, function),
					  .function = function };
		if (!tw_vec_push(builder->groups, group))
			return false;
		*known = builder->groups->len;
	} else if (!*known) {
		const char *name = group_name(builder, function);
		if (!find_group(builder, tw_hash_bytes(name, strlen(name)), name, function, out))
			return false;
		*known = *out + 1;
	}
	*out = *known - 1;
	return true;
}

static void leave(struct group_builder *builder, const struct tw_span *span)
{
	for (const struct tw_ancestor *left; (left = tw_ancestry_leave(&builder->open, span));)
		builder->active.items[left->data]--;
}

// By image or by source file.
static bool sum_by_name(struct group_builder *builder, struct tw_timeline *timeline,
			const struct tw_filter *filter, struct tw_error *err)
{
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_BY_ENTRY, err);
	for (; tw_spans_next_track(&spans); leave(builder, NULL)) {
		builder->thread = spans.track->thread;
		tw_event_sums_next_track(&builder->events, timeline, spans.track, true);
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			uint32_t group;
			if (!group_of(builder, span->function, &group))
				return tw_fail_memory(err);
			leave(builder, span);
			tw_event_sums_add(&builder->events, span, group);
			bool outermost = !builder->active.items[group]++;
			tw_cost_add(&builder->groups->items[group].cost, span,
				    outermost ? span->end - span->start : 0);
			if (!tw_ancestry_push(&builder->open, span, group, err))
				return false;
		}
	}
	return !spans.failed;
}

static bool sum_by_thread(struct group_builder *builder, struct tw_timeline *timeline,
			  const struct tw_filter *filter, struct tw_error *err)
{
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_ANY_ORDER, err);
	while (tw_spans_next_track(&spans)) {
		const struct tw_thread *thread = builder->thread = spans.track->thread;
		uint32_t group;
		if (!find_group(builder, (uint32_t)thread->tid, thread->name, TW_FUNCTION_FIRST,
				&group))
			return tw_fail_memory(err);
		struct tw_cost *cost = &builder->groups->items[group].cost;
		tw_event_sums_next_track(&builder->events, timeline, spans.track,
					 tw_filter_selects_calls(filter));
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			tw_event_sums_add(&builder->events, span, group);
			tw_cost_add(cost, span, span->self);
			// Entering [kernel] or another pseudo-function is not a call.
			cost->calls -= span->function < TW_FUNCTION_FIRST &&
				       !(span->flags & TW_SPAN_CUT_START);
		}
	}
	return !spans.failed;
}

static bool has_events(const struct tw_timeline *timeline)
{
	size_t count;
	const struct tw_track *tracks = tw_timeline_tracks(timeline, &count);
	for (size_t i = 0; i < count; i++) {
		const struct tw_track_events *events = tw_timeline_events(timeline, &tracks[i]);
		if (events->sampled || events->knows_off_cpu)
			return true;
	}
	return false;
}

static bool sum_with_events(struct group_builder *builder, struct tw_timeline *timeline,
			    const struct tw_filter *filter, tw_costs *costs, struct tw_error *err)
{
	tw_cleanup(tw_spans_close) struct tw_span_cursor spans =
		tw_spans_open(timeline, filter, TW_ANY_ORDER, err);
	while (tw_spans_next_track(&spans)) {
		tw_event_sums_next_track(&builder->events, timeline, spans.track,
					 tw_filter_selects_calls(filter));
		for (const struct tw_span *span; (span = tw_spans_next(&spans));) {
			if (!tw_vec_fill(costs, (size_t)span->function + 1))
				return tw_fail_memory(err);
			tw_cost_add(&costs->items[span->function], span, span->unique);
			tw_event_sums_add(&builder->events, span, span->function);
		}
	}
	return !spans.failed;
}

static bool sum_by_function(struct group_builder *builder, struct tw_timeline *timeline,
			    const struct tw_filter *filter, struct tw_error *err)
{
	tw_cleanup(tw_vec_free) tw_costs costs = { 0 };
	if (builder->options.with_events && has_events(timeline)
		    ? !sum_with_events(builder, timeline, filter, &costs, err)
		    : !tw_timeline_sum(timeline, filter, &costs, err))
		return false;
	for (uint32_t function = 0; function < costs.len; function++) {
		if (!costs.items[function].spans)
			continue;
		struct tw_group group = { tw_function_name(builder->functions, function), function,
					  .cost = costs.items[function] };
		if (!tw_vec_push(builder->groups, group))
			return tw_fail_memory(err);
	}
	return true;
}

// Adds each path to its group, with its time off the CPU.
static bool sum_paths(struct group_builder *builder, const struct tw_call_tree *tree,
		      struct tw_error *err)
{
	size_t count = tree->paths.len;
	tw_cleanup(tw_free) uint32_t *keys = calloc(count + 1, sizeof(*keys));
	tw_cleanup(tw_free) tw_time *off_cpu = calloc(count + 1, sizeof(*off_cpu));
	if (!keys || !off_cpu)
		return tw_fail_memory(err);
	for (size_t i = 0; i < count; i++)
		if (!group_of(builder, tree->paths.items[i].function, &keys[i]))
			return tw_fail_memory(err);
	if (!tw_call_tree_find_outermost(tree, keys, err))
		return false;
	for (size_t i = count; i-- > 0;) {
		const struct tw_path *path = &tree->paths.items[i];
		struct tw_group *group =
			&builder->groups->items[builder->of_function.items[path->function] - 1];
		tw_time_add(&off_cpu[i], tw_function_is_off_cpu(path->function) ? path->self : 0);
		tw_time_add(&off_cpu[TW_MIN(path->parent, count)], off_cpu[i]);
		tw_cost_add_path(&group->cost, path, keys[i]);
		tw_time_add(&group->events.off_cpu, keys[i] ? off_cpu[i] : 0);
	}
	return true;
}

// A function's own sums are exact, whatever the summary's stacks lack.
static bool sum_summary(struct group_builder *builder, struct tw_timeline *timeline,
			const struct tw_filter *filter, struct tw_error *err)
{
	const struct tw_summary *summary = tw_timeline_summary(timeline, filter);
	tw_cleanup(tw_call_tree_free) struct tw_call_tree tree = { 0 };
	if (!tw_call_tree_build(timeline, filter, &tree, err) || !sum_paths(builder, &tree, err))
		return false;
	bool needs_stacks = builder->options.grouping != TW_BY_FUNCTION || filter->function;
	tw_vec_each(group, builder->groups) {
		if (!needs_stacks)
			group->cost = summary->costs.items[group->function];
		group->partial = needs_stacks && summary->lacks_stacks;
		group->knows_off_cpu = summary->knows_off_cpu && !summary->lacks_stacks;
		group->events.off_cpu *= group->knows_off_cpu;
		group->events.partial = true; // it has no samples
	}
	return true;
}

int tw_function_compare(struct tw_functions *functions, uint32_t a, uint32_t b)
{
	int order = strcmp(tw_function_name(functions, a), tw_function_name(functions, b));
	if (!order)
		order = strcmp(tw_function_image_name(functions, a),
			       tw_function_image_name(functions, b));
	if (!order)
		order = TW_COMPARE(tw_functions_get(functions, a).address,
				   tw_functions_get(functions, b).address);
	return order;
}

static uint64_t sort_key(const struct tw_cost *cost, enum tw_group_order order)
{
	const uint64_t keys[] = { [TW_GROUPS_BY_SELF] = cost->self,
				  [TW_GROUPS_BY_TOTAL] = cost->total,
				  [TW_GROUPS_BY_CALLS] = cost->calls,
				  [TW_GROUPS_BY_INSTRUCTIONS] = cost->instructions,
				  [TW_GROUPS_BY_NAME] = 0 };
	return keys[order];
}

static int compare_groups(const void *a, const void *b, void *context)
{
	const struct group_builder *builder = context;
	const struct tw_group *left = a, *right = b;
	int order = TW_COMPARE(sort_key(&right->cost, builder->options.order),
			       sort_key(&left->cost, builder->options.order));
	if (!order)
		order = strcmp(left->name, right->name);
	if (!order && builder->options.grouping == TW_BY_THREAD)
		return TW_COMPARE(left->thread->tid, right->thread->tid);
	return order ? order
		     : tw_function_compare(builder->functions, left->function, right->function);
}

// Any group of several functions may hold one whose calls are not all counted.
static bool is_partial(struct tw_timeline *timeline, enum tw_grouping grouping,
		       const struct tw_group *group, unsigned losses)
{
	bool single = grouping == TW_BY_FUNCTION || group->function < TW_FUNCTION_FIRST;
	return single ? tw_losses_of_function(timeline, losses, group->function) : losses;
}

bool tw_groups_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		     const struct tw_group_options *options, tw_time min_total, tw_groups *out,
		     struct tw_error *err)
{
	tw_cleanup(free_builder) struct group_builder builder = { tw_timeline_functions(timeline),
								  *options, .groups = out };
	__auto_type sum = filter->summary                       ? sum_summary
			  : options->grouping == TW_BY_FUNCTION ? sum_by_function
			  : options->grouping == TW_BY_THREAD   ? sum_by_thread
								: sum_by_name;
	unsigned losses;
	if (!sum(&builder, timeline, filter, err) ||
	    !tw_losses_find(timeline, filter, &losses, err))
		return false;
	tw_event_sums_end(&builder.events);
	if (builder.events.failed)
		return tw_fail_memory(err);
	tw_time time = 0;
	tw_vec_each(group, out)
		tw_time_add(&time, group->cost.self);
	size_t kept = 0;
	tw_vec_each(group, out) {
		group->partial |= is_partial(timeline, options->grouping, group, losses);
		if (!filter->summary) {
			group->events = tw_event_sums_of(&builder.events,
							 options->grouping == TW_BY_FUNCTION
								 ? group->function
								 : group - out->items);
			group->knows_off_cpu =
				builder.events.track && !builder.events.off_cpu_unknown;
		}
		group->self_share = (double)group->cost.self / (double)time;
		group->total_share = (double)group->cost.total / (double)time;
		if (group->cost.whole)
			group->mean = (tw_time)(group->cost.whole_time / (double)group->cost.whole);
		if (group->cost.spans && group->cost.total >= min_total)
			out->items[kept++] = *group;
	}
	out->len = kept;
	if (kept)
		qsort_r(out->items, kept, sizeof(*out->items), compare_groups, &builder);
	return true;
}
