/* cost_tree.c: adds the spans of the slow call and of the typical calls to one tree. */
#include "analysis/explain/cost_tree.h"

#include "analysis/explain/cause_samples.h"
#include "analysis/profile/sample_owners.h"
#include "base/cleanup.h"
#include "decoder/timeline/losses.h"

struct active_function {
	uint32_t frames; // on the stack
	uint32_t node;   // of the outermost of those
	bool dropped;    // by --max-overhead
};

struct cost_tree_builder {
	tw_cost_tree *nodes;
	struct tw_call_tree tree; // numbers the nodes; the data of each open frame is its node
	TW_VEC(struct active_function) active; // by function
	bool on_cpu;
	struct tw_event_finder finder;  // of the track
	struct tw_sample_owners owners; // which are nodes
	tw_node_samples *samples;
};

static void free_builder(struct cost_tree_builder *builder)
{
	tw_call_tree_free(&builder->tree);
	tw_vec_free(&builder->active);
	tw_sample_owners_free(&builder->owners);
}

// Pops the frames that `span` lies outside, or all if it is null. A function that made a tail call
// stays on the stack, as the parent of its target.
static void leave(struct cost_tree_builder *builder, const struct tw_span *span)
{
	for (tw_ancestry *open = &builder->tree.open; open->len; open->len--) {
		const struct tw_ancestor *last = tw_vec_last(open);
		if (span && last->depth < span->depth + !!(span->flags & TW_SPAN_TAIL))
			return;
		builder->active.items[last->function].frames--;
	}
}

// A span without its start may have been entered by tail calls that the trace lacks. Returns the
// node that other calls reach so from `parent`, or 0.
static uint32_t find_tail_target(const struct cost_tree_builder *builder, uint32_t parent,
				 uint32_t function)
{
	const struct tw_cost_node *nodes = builder->nodes->items;
	uint32_t found = 0;
	for (uint32_t i = parent + 1; i < builder->nodes->len; i++) {
		if (nodes[i].function != function)
			continue;
		if (nodes[i].parent == parent)
			return i;
		uint32_t at = i;
		while (nodes[at].tail && nodes[at].parent != parent)
			at = nodes[at].parent;
		found = !found && nodes[at].parent == parent ? i : found;
	}
	return found;
}

// What tells a node from its siblings. Those of waits count down from above all functions.
static uint32_t key_of(const struct tw_span *span, struct tw_wait wait)
{
	if (!tw_span_has_wait(span))
		return span->function;
	uint32_t kind = (span->function == TW_FUNCTION_KERNEL) | wait.in_fault << 1 |
			wait.preempted << 2 | wait.blocked << 3;
	return UINT32_MAX - 1 - (tw_flags_of_syscall(wait.syscall) >> 8 | kind);
}

static bool find_node(struct cost_tree_builder *builder, const struct tw_span *span, uint32_t *out,
		      struct tw_error *err)
{
	const tw_ancestry *open = &builder->tree.open;
	uint32_t parent = open->len ? tw_vec_last(open)->data : TW_NO_PATH;
	// FUNC may match several functions, whose calls all share the root.
	*out = 0;
	if (!open->len && builder->nodes->len)
		return true;
	if (open->len && span->flags & TW_SPAN_CUT_START &&
	    (*out = find_tail_target(builder, parent, span->function)))
		return true;
	struct tw_cost_node node = { parent, .function = span->function };
	if (open->len) {
		const struct tw_cost_node *above = &builder->nodes->items[parent];
		node.entry = above->entry || above->function != TW_FUNCTION_KERNEL ? above->entry
										   : parent;
	}
	node.tail = open->len && span->flags & TW_SPAN_TAIL;
	node.wait = builder->nodes->len ? tw_wait_of(builder->finder.events, span) : TW_NO_WAIT;
	node.call_site = node.tail ? 0 : span->call_site;
	return tw_call_tree_path(&builder->tree, parent, key_of(span, node.wait), out, err) &&
	       (*out < builder->nodes->len || tw_vec_push(builder->nodes, node) ||
		tw_fail_memory(err));
}

// Samples in the kernel stay with the function that entered it, unless it is there for a fault.
static bool add_events(struct cost_tree_builder *builder, enum tw_cost_side side,
		       const struct tw_span *span, uint32_t index)
{
	struct tw_cost_node *node = &builder->nodes->items[index];
	node->is_handler |= side == TW_SLOW && span->flags & TW_SPAN_SIGNAL;
	const struct tw_interval *off = side == TW_SLOW && span->function == TW_FUNCTION_OFF_CPU
						? tw_interval_of(builder->finder.events, span)
						: NULL;
	if (off &&
	    (!node->longest || off->end - off->start > node->longest->end - node->longest->start))
		node->longest = off;
	struct tw_event_counts counts;
	return node->entry || (tw_function_is_wait(span->function) && !node->wait.in_fault) ||
	       !tw_find_events(&builder->finder, span->start, span->end, &counts) ||
	       tw_sample_owners_claim(&builder->owners, span, &counts, index);
}

// At the end of a track.
static bool credit_samples(struct cost_tree_builder *builder, enum tw_cost_side side)
{
	uint32_t node;
	for (const struct tw_placed_sample *placed;
	     (placed = tw_sample_owners_next(&builder->owners, &node));) {
		struct tw_mean_cost *cost = &builder->nodes->items[node].sides[side];
		cost->samples[placed->sample->event]++;
		cost->fault_time += (double)tw_fault_time(builder->finder.events, placed);
		if (side == TW_SLOW &&
		    !tw_vec_push(builder->samples, (struct tw_node_sample){ *placed, node }))
			return false;
	}
	return true;
}

static bool add_span(struct cost_tree_builder *builder, enum tw_cost_side side,
		     const struct tw_span *span, struct tw_error *err)
{
	tw_ancestry *open = &builder->tree.open;
	leave(builder, span);
	if (builder->on_cpu && tw_function_is_off_cpu(span->function))
		return true;
	if (!tw_vec_fill(&builder->active, (size_t)span->function + 1))
		return tw_fail_memory(err);
	struct active_function *active = &builder->active.items[span->function];
	if (active->dropped && open->len) {
		builder->nodes->items[tw_vec_last(open)->data].sides[side].self +=
			(double)span->self;
		return true;
	}
	// An interrupt inside a system call is no recursion.
	if ((!active->frames || span->function == TW_FUNCTION_KERNEL) &&
	    !find_node(builder, span, &active->node, err))
		return false;
	if (!add_events(builder, side, span, active->node))
		return tw_fail_memory(err);
	struct tw_cost_node *node = &builder->nodes->items[active->node];
	struct tw_mean_cost *cost = &node->sides[side];
	// A span without its start may be the rest of a call that a gap has cut in two.
	cost->calls += !(span->flags & TW_SPAN_CUT_START) || cost->calls == 0;
	cost->partial |= span->flags & TW_SPAN_PARTIAL;
	if (tw_node_is_kernel_code(node)) {
		cost->kernel_time += (double)span->self;
		cost = &builder->nodes->items[node->entry].sides[side];
	}
	cost->instructions += (double)span->self_instructions;
	cost->self += (double)span->self;
	if (builder->on_cpu && tw_function_is_gap(span->function))
		cost->self -=
			(double)tw_off_cpu_between(builder->finder.events, span->start, span->end);
	tw_time duration = span->end - span->start;
	cost->uncertainty += (double)(duration - span->duration_min);
	if (open->len) {
		struct tw_ancestor *caller = tw_vec_last(open);
		builder->nodes->items[caller->data].sides[side].uncertainty +=
			(double)(span->duration_max - duration);
		// A cycle of tail calls, as in an interpreter, must not grow the stack.
		if (caller->depth == span->depth && active->frames) {
			caller->data = active->node;
			return true;
		}
	}
	active->frames++;
	return tw_ancestry_push(open, span, active->node, err);
}

// If the trace holds only a tail call of the slow call, the function that made it is still the
// root.
static bool add_lost_root(struct cost_tree_builder *builder, struct tw_span *first,
			  struct tw_error *err)
{
	struct tw_span root = { .start = first->start,
				.end = first->start,
				.function = builder->nodes->items->function,
				.depth = first->depth,
				.flags = TW_SPAN_CUT_START };
	first->flags |= TW_SPAN_TAIL;
	return add_span(builder, TW_SLOW, &root, err);
}

// Adds the slow call, or with `typical`, the outermost calls whose ids are its keys.
static bool add_calls(struct cost_tree_builder *builder, struct tw_timeline *timeline,
		      const struct tw_filter *filter, const struct tw_population *population,
		      const struct tw_map *typical, struct tw_error *err)
{
	tw_cleanup(tw_excerpt_cursor_close) struct tw_excerpt_cursor cursor =
		tw_excerpt_cursor_open(typical ? &population->typical_excerpts
					       : &population->slow_excerpts,
				       timeline, filter, err);
	while (tw_excerpt_cursor_next_track(&cursor)) {
		const struct tw_track *track = cursor.spans.track;
		struct tw_span call = { 0 }; // the outermost one
		bool wanted = false;
		builder->finder =
			(struct tw_event_finder){ .events = tw_timeline_events(timeline, track) };
		tw_sample_owners_begin(&builder->owners, builder->finder.events, track, true);
		for (const struct tw_span *span; (span = tw_excerpt_cursor_next(&cursor));) {
			bool inside = span->depth > call.depth && span->end <= call.end;
			if (!call.id || (!inside && !tw_call_extend(&call, span))) {
				leave(builder, NULL);
				call = *span;
				wanted = !typical || tw_map_find(typical, span->id);
				if (!typical && span->function != builder->nodes->items->function) {
					if (!add_lost_root(builder, &call, err))
						return false;
					span = &call;
				}
			}
			if (wanted && !add_span(builder, typical ? TW_TYPICAL : TW_SLOW, span, err))
				return false;
		}
		if (!credit_samples(builder, typical ? TW_TYPICAL : TW_SLOW))
			return tw_fail_memory(err);
	}
	return !cursor.spans.failed;
}

static void average_and_total(tw_cost_tree *nodes, enum tw_cost_side side, double calls)
{
	for (size_t i = nodes->len; i--;) {
		struct tw_cost_node *node = &nodes->items[i];
		struct tw_mean_cost *cost = &node->sides[side];
		cost->calls /= calls;
		cost->instructions /= calls;
		cost->self /= calls;
		cost->uncertainty /= calls;
		cost->fault_time /= calls;
		cost->kernel_time /= calls;
		for (size_t event = 0; event < TW_MAX_SAMPLED; event++)
			cost->samples[event] /= calls;
		cost->total += cost->self;
		cost->waits += tw_function_is_wait(node->function) ? cost->self : 0;
		cost->gaps += tw_function_is_gap(node->function) ? cost->self : 0;
		if (!i)
			break;
		struct tw_mean_cost *above = &nodes->items[node->parent].sides[side];
		above->total += cost->total;
		above->kernel_time += node->entry ? cost->kernel_time * calls : 0;
		above->waits += cost->waits;
		above->gaps += cost->gaps;
	}
}

// A function that lost its probes shows in some calls and not in others, which would pass for a
// difference between them. So its time counts as its caller's in all.
static bool mark_dropped(struct cost_tree_builder *builder, struct tw_timeline *timeline,
			 struct tw_error *err)
{
	size_t count = tw_undercounted_functions(timeline, TW_LOSS_DROPPED, NULL, 0);
	tw_cleanup(tw_free) uint32_t *functions = calloc(count + 1, sizeof(*functions));
	if (!functions)
		return tw_fail_memory(err);
	tw_undercounted_functions(timeline, TW_LOSS_DROPPED, functions, count);
	for (size_t i = 0; i < count; i++) {
		if (!tw_vec_fill(&builder->active, (size_t)functions[i] + 1))
			return tw_fail_memory(err);
		builder->active.items[functions[i]].dropped = true;
	}
	return true;
}

bool tw_cost_tree_build(struct tw_timeline *timeline, const struct tw_filter *filter,
			const struct tw_population *population, tw_cost_tree *out,
			tw_node_samples *samples, struct tw_error *err)
{
	const struct tw_call *slow = &population->slow;
	const struct tw_map *typical = &population->typical;
	tw_cleanup(free_builder) struct cost_tree_builder builder = { .nodes = out,
								      .on_cpu = filter->on_cpu,
								      .samples = samples };
	struct tw_filter one = tw_call_window(timeline, slow, filter->inlined);
	uint32_t root;
	// A node's call site is that of the first call added, which should be the slow call's. But
	// where that has lost frames, the typical calls must first show which paths there are.
	bool slow_first = !(slow->span.flags & TW_SPAN_PARTIAL);
	if (!mark_dropped(&builder, timeline, err) ||
	    !find_node(&builder, &slow->span, &root, err) ||
	    (slow_first && !add_calls(&builder, timeline, &one, population, NULL, err)) ||
	    (typical->len && !add_calls(&builder, timeline, filter, population, typical, err)) ||
	    (!slow_first && !add_calls(&builder, timeline, &one, population, NULL, err)))
		return false;
	average_and_total(out, TW_SLOW, 1);
	average_and_total(out, TW_TYPICAL, (double)TW_MAX(typical->len, 1));
	return true;
}
