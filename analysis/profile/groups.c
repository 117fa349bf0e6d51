/* groups.c: sums spans by function, image, source file or thread. */
#include "analysis/profile/groups.h"

#include "analysis/profile/ancestry.h"
#include "base/cleanup.h"
#include "base/map.h"

#include <string.h>

struct builder {
	struct tw_functions *functions;
	enum tw_grouping grouping;
	tw_groups *groups;
	const struct tw_thread *thread;
	struct tw_map keys;           // a tid or the hash of a name, to its group + 1
	TW_VEC(uint32_t) of_function; // group + 1
	TW_VEC(uint32_t) active;      // for each group, how many of its spans are open
	tw_ancestry open;             // each is marked with its group
	uint32_t of_thread;
};

static void free_builder(struct builder *builder)
{
	tw_map_free(&builder->keys);
	tw_vec_free(&builder->of_function);
	tw_vec_free(&builder->active);
	tw_vec_free(&builder->open);
}

static bool find_group(struct builder *builder, uint64_t key, const char *name, uint32_t function,
		       uint32_t *out)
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

static const char *group_name(struct builder *builder, uint32_t function)
{
	struct tw_line line;
	if (function < TW_FUNCTION_FIRST)
		return tw_function_name(builder->functions, function);
	if (builder->grouping == TW_BY_FILE)
		return tw_function_line(builder->functions, function, &line) ? line.file
									     : "[no source]";
	const char *image = tw_function_image_name(builder->functions, function);
	return *image ? image : "[no image]";
}

static bool group_of(struct builder *builder, uint32_t function, uint32_t *out)
{
	if (!tw_vec_fill(&builder->of_function, (size_t)function + 1))
		return false;
	uint32_t *known = &builder->of_function.items[function];
	if (!*known) {
		const char *name = group_name(builder, function);
		if (!find_group(builder, tw_hash_bytes(name, strlen(name)), name, function, out))
			return false;
		*known = *out + 1;
	}
	*out = *known - 1;
	return true;
}

static void leave(struct builder *builder, const struct tw_span *span)
{
	for (const struct tw_ancestor *left; (left = tw_ancestry_leave(&builder->open, span));)
		builder->active.items[left->data]--;
}

static bool add_by_name(void *context, const struct tw_span *spans, size_t len,
			struct tw_error *err)
{
	struct builder *builder = context;
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		uint32_t group;
		if (!group_of(builder, span->function, &group))
			return tw_fail_memory(err);
		leave(builder, span);
		bool outermost = !builder->active.items[group]++;
		tw_cost_add(&builder->groups->items[group].cost, span,
			    outermost ? span->end - span->start : 0);
		if (!tw_ancestry_push(&builder->open, span, group, err))
			return false;
	}
	return true;
}

static bool add_by_thread(void *context, const struct tw_span *spans, size_t len,
			  struct tw_error *err)
{
	(void)err;
	struct builder *builder = context;
	struct tw_cost *cost = &builder->groups->items[builder->of_thread].cost;
	for (const struct tw_span *span = spans; span < spans + len; span++) {
		tw_cost_add(cost, span, span->self);
		cost->calls -=
			span->function < TW_FUNCTION_FIRST && !(span->flags & TW_SPAN_CUT_START);
	}
	return true;
}

static bool begin_track(void *context, const struct tw_track *track, struct tw_error *err)
{
	struct builder *builder = context;
	leave(builder, NULL);
	builder->thread = track->thread;
	return builder->grouping != TW_BY_THREAD ||
	       find_group(builder, (uint32_t)track->thread->tid, track->thread->name,
			  TW_FUNCTION_FIRST, &builder->of_thread) ||
	       tw_fail_memory(err);
}

static bool build_by_function(struct tw_timeline *timeline, const struct tw_filter *filter,
			      tw_groups *out, struct tw_error *err)
{
	tw_cleanup(tw_profile_free) struct tw_profile profile = { 0 };
	if (!tw_profile_build(timeline, filter, &profile, err))
		return false;
	for (uint32_t function = 0; function < profile.functions.len; function++) {
		struct tw_group group = { .function = function,
					  .cost = profile.functions.items[function] };
		if (!group.cost.spans)
			continue;
		group.name = tw_function_name(tw_timeline_functions(timeline), function);
		if (!tw_vec_push(out, group))
			return tw_fail_memory(err);
	}
	return true;
}

bool tw_groups_build(struct tw_timeline *timeline, const struct tw_filter *filter,
		     enum tw_grouping grouping, tw_groups *out, struct tw_error *err)
{
	if (grouping == TW_BY_FUNCTION)
		return build_by_function(timeline, filter, out, err);
	tw_cleanup(free_builder) struct builder builder = { tw_timeline_functions(timeline),
							    grouping, .groups = out };
	bool threads = grouping == TW_BY_THREAD;
	struct tw_span_sink sink = { &builder, begin_track,
				     .spans = threads ? add_by_thread : add_by_name };
	return tw_timeline_walk(timeline, filter, threads ? TW_ANY_ORDER : TW_BY_ENTRY, &sink, err);
}
