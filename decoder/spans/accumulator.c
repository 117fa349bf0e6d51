#include "decoder/spans/accumulator.h"

#include "base/cleanup.h"
#include "base/limits.h"
#include "decoder/functions.h"

#include <string.h>

enum { CACHE_BITS = 13 };

#define NO_CALLS UINT32_MAX
#define NO_PARENT (TW_BY_TAIL_CALL - 1)
// A span that is uncertain and mostly gap is more often two short calls than one long one.
#define UNTIMED (TW_SPAN_CUT | TW_SPAN_UNCERTAIN)

// Finds or adds a stack. Past the limit, one that is new goes under TW_OTHER_STACKS.
static bool find_stack(struct tw_accumulator *shared, uint32_t parent, uint32_t function,
		       uint32_t *out)
{
	struct tw_summary *sums = &shared->sums;
	uint64_t key = (uint64_t)parent << 32 | function;
	if (sums->stacks.len >= TW_MAX_SUMMARY_STACKS && !tw_map_find(&shared->stacks, key)) {
		struct tw_summary_stack other = { TW_NO_PATH, .function = shared->other_stacks };
		if (!sums->lacks_stacks && (!tw_map_set(&shared->stacks, UINT64_MAX, 0) ||
					    !tw_vec_push(&sums->stacks, other)))
			return false;
		sums->lacks_stacks = true;
		parent = TW_MAX_SUMMARY_STACKS;
		key = (uint64_t)parent << 32 | function;
	}
	uint32_t number = tw_map_intern(&shared->stacks, key), index = parent & ~TW_BY_TAIL_CALL;
	struct tw_summary_stack stack = { .parent = index == NO_PARENT ? TW_NO_PATH : index,
					  .function = function,
					  .tail = parent & TW_BY_TAIL_CALL };
	*out = number - 1;
	return number && (number <= sums->stacks.len || tw_vec_push(&sums->stacks, stack));
}

// Whether a stack is too deep to repeat a function that it has.
static bool is_deep_recursion(const struct tw_summary *sums, uint32_t stack, uint32_t function)
{
	size_t depth = 0;
	bool found = false;
	for (bool is_frame = true; stack != TW_NO_PATH; stack = sums->stacks.items[stack].parent) {
		depth += is_frame;
		found |= is_frame && sums->stacks.items[stack].function == function;
		is_frame = !sums->stacks.items[stack].tail;
	}
	return found && depth >= TW_STACK_DEPTH;
}

static bool find_edge(struct tw_accumulator *shared, uint32_t caller, uint32_t callee,
		      uint64_t call_site, struct tw_span_place *place)
{
	uint64_t pair = tw_map_intern(&shared->pairs, (uint64_t)caller << 32 | callee);
	uint64_t site = tw_map_intern(&shared->sites, call_site);
	uint32_t edge = pair && site ? tw_map_intern(&shared->edges, pair << 32 | site) : 0;
	struct tw_edge added = { .caller = caller, .callee = callee, .call_site = call_site };
	place->pair = pair;
	place->edge = edge - 1;
	return edge && (edge <= shared->sums.edges.len || tw_vec_push(&shared->sums.edges, added));
}

static bool add_counter(struct tw_accumulator *shared, uint32_t function)
{
	if (!tw_vec_fill(&shared->counters, (size_t)function + 1))
		return false;
	struct tw_call_counter **counter = &shared->counters.items[function];
	return *counter || (*counter = calloc(1, sizeof(**counter)));
}

static __attribute__((noinline)) bool fill_entry(struct tw_accumulator *shared,
						 struct tw_place_entry *entry, size_t depth)
{
	struct tw_span_place *place = &entry->place;
	uint32_t parent = entry->parent & ~TW_BY_TAIL_CALL;
	if (!add_counter(shared, entry->function) ||
	    !find_stack(shared, entry->parent, entry->function, &place->stack))
		return false;
	bool repeats = depth >= TW_STACK_DEPTH && parent != NO_PARENT &&
		       is_deep_recursion(&shared->sums, parent, entry->function);
	place->inner = repeats ? parent : place->stack;
	return find_edge(shared, entry->caller, entry->function, entry->call_site, place);
}

static inline const struct tw_span_place *find_place(struct tw_accumulator *shared, uint32_t parent,
						     uint32_t caller,
						     const struct tw_open_span *open, size_t depth)
{
	uint64_t hash = (((uint64_t)parent << 32 | open->function) + (open->call_site << 16)) *
			0x9e3779b97f4a7c15;
	struct tw_place_entry *entry = &shared->cache[hash >> (64 - CACHE_BITS)];
	if (entry->parent == parent && entry->function == open->function &&
	    entry->caller == caller && entry->call_site == open->call_site && entry->place.pair)
		return &entry->place;
	*entry = (struct tw_place_entry){ open->call_site, parent, caller,
					  .function = open->function };
	return fill_entry(shared, entry, depth) ? &entry->place : NULL;
}

// Gives the span at `depth` its place. Its parent has one.
static inline bool place_span(struct tw_builder *builder, size_t depth)
{
	struct tw_thread_accumulator *thread = builder->accumulator;
	struct tw_open_span *open = &builder->stack.items[depth];
	uint32_t parent = depth ? open[-1].place.inner : NO_PARENT;
	open->first_call = NO_CALLS;
	if (open->flags & TW_SPAN_TAIL && thread->ended < thread->calls.len &&
	    thread->end.depth == depth && thread->end.time == open->start.time) {
		parent = tw_vec_last(&thread->calls)->stack | TW_BY_TAIL_CALL;
		open->first_call = thread->ended;
		thread->ended = thread->calls.len;
	}
	const struct tw_span_place *place = find_place(
		thread->shared, parent, depth ? open[-1].function : TW_NO_CALLER, open, depth);
	if (!place || !tw_vec_fill(&thread->active, (size_t)place->pair + 1))
		return false;
	open->place = *place;
	thread->active.items[place->pair]++;
	return true;
}

static __attribute__((noinline)) bool place_spans_below(struct tw_builder *builder, size_t end)
{
	size_t depth = end;
	while (depth && !builder->stack.items[depth - 1].place.pair)
		depth--;
	for (; depth < end; depth++)
		if (!place_span(builder, depth))
			return false;
	return true;
}

static inline bool count_call(const struct tw_thread_accumulator *thread,
			      const struct tw_unsettled_call *call, struct tw_call_counter *counter)
{
	if (call->flags & UNTIMED) {
		counter->moments.untimed++;
		return true;
	}
	return tw_call_counter_add(counter, thread->end.time - call->start,
				   call->uncertainty + thread->end.uncertainty,
				   thread->shared->sums.unit);
}

// No tail call has followed the calls that ended last, so they are over.
static inline bool settle_calls(struct tw_thread_accumulator *thread)
{
	while (thread->calls.len > thread->ended) {
		const struct tw_unsettled_call *call = &thread->calls.items[--thread->calls.len];
		if (!count_call(thread, call, thread->shared->counters.items[call->function]))
			return false;
	}
	return true;
}

// A function that comes twice in one chain of tail calls makes one call, as in timeline/calls.h.
static inline bool end_call(struct tw_builder *builder, size_t depth, const struct tw_instant *end,
			    uint32_t flags)
{
	struct tw_thread_accumulator *thread = builder->accumulator;
	const struct tw_open_span *open = &builder->stack.items[depth];
	if (!(flags & TW_SPAN_HAS_GAP) ||
	    builder->gap_time - open->gap_time < (end->when.time - open->start.time) / 2)
		flags &= ~TW_SPAN_UNCERTAIN;
	bool is_new = true;
	thread->ended = TW_MIN(open->first_call, thread->calls.len);
	for (size_t i = thread->ended; i < thread->calls.len; i++) {
		thread->calls.items[i].flags |= flags & ~TW_SPAN_CUT_START;
		is_new &= thread->calls.items[i].function != open->function;
	}
	thread->end.time = end->when.time;
	thread->end.uncertainty = tw_uncertainty_of(&end->when) + builder->drift;
	thread->end.depth = depth;
	struct tw_unsettled_call call = { open->start.time,
					  tw_uncertainty_of(&open->start) - open->drift,
					  open->function, flags, open->place.stack };
	return !is_new || tw_vec_push(&thread->calls, call);
}

static __attribute__((noinline)) struct tw_edge *find_root(struct tw_thread_accumulator *thread,
							   uint32_t function)
{
	uint32_t number = tw_map_intern(&thread->root_of, function);
	struct tw_edge added = { .caller = TW_NO_CALLER, .callee = function };
	return number && (number <= thread->roots.len || tw_vec_push(&thread->roots, added))
		       ? &thread->roots.items[number - 1]
		       : NULL;
}

// What is inside a span of the same function, or of the same pair, is in that span's time.
struct recursion_state {
	bool function_is_outermost, pair_is_outermost;
	bool is_inferred; // so it may hold calls of its function that were taken to be outermost
};

static inline void add_span(struct tw_summary *sums, struct tw_edge *edge,
			    struct tw_summary_stack *stack, const struct tw_span *span,
			    struct recursion_state recursion)
{
	bool is_call = !(span->flags & TW_SPAN_CUT_START);
	tw_time duration = span->end - span->start;
	tw_cost_add(&sums->costs.items[span->function], span, span->unique);
	stack->calls += is_call;
	stack->cut += !!(span->flags & TW_SPAN_CUT);
	stack->instructions += span->self_instructions;
	tw_time_add(&stack->self, span->self);
	edge->calls += is_call;
	tw_time_add(&edge->total, recursion.pair_is_outermost ? duration : 0);
	if (recursion.function_is_outermost)
		tw_time_add(&edge->outermost, recursion.is_inferred ? span->unique : duration);
	edge->outermost_instructions += recursion.function_is_outermost ? span->instructions : 0;
}

static inline bool accumulate(struct tw_builder *builder, size_t depth,
			      const struct tw_instant *end, uint32_t flags)
{
	struct tw_thread_accumulator *thread = builder->accumulator;
	struct tw_summary *sums = &thread->shared->sums;
	struct tw_open_span *open = &builder->stack.items[depth];
	if (!open->place.pair &&
	    ((depth && !open[-1].place.pair && !place_spans_below(builder, depth)) ||
	     !place_span(builder, depth)))
		return false;
	struct tw_edge *edge =
		depth ? &sums->edges.items[open->place.edge] : find_root(thread, open->function);
	if (!edge)
		return false;
	struct tw_span span;
	tw_account_measure(builder, open, *end, &span);
	span.flags = open->flags | flags;
	add_span(sums, edge, &sums->stacks.items[open->place.stack], &span,
		 (struct recursion_state){ builder->recursion.items[open->function].open == 1,
					   !--thread->active.items[open->place.pair],
					   open->sequence & TW_SEQUENCE_INFERRED });
	return settle_calls(thread) && end_call(builder, depth, end, span.flags);
}

static void check(struct tw_builder *builder, bool allocated)
{
	if (!allocated)
		builder->failed = !tw_fail_memory(builder->err);
}

__attribute__((flatten)) void tw_accumulate_span(struct tw_builder *builder, size_t depth,
						 const struct tw_instant *end, uint32_t flags)
{
	if (__builtin_expect(!accumulate(builder, depth, end, flags), false))
		check(builder, false);
}

// A span that has had no other inside it needs its place only now, so that is not stored.
static inline bool accumulate_return(struct tw_builder *builder, size_t depth,
				     struct tw_instant end, tw_time uncertainty)
{
	struct tw_thread_accumulator *thread = builder->accumulator;
	struct tw_accumulator *shared = thread->shared;
	const struct tw_open_span *open = &builder->stack.items[depth], *parent = open - 1;
	const struct tw_span_place *place = &open->place;
	if (place->pair)
		thread->active.items[place->pair]--;
	else if ((!parent->place.pair && !place_spans_below(builder, depth)) ||
		 !(place = find_place(shared, parent->place.inner, parent->function, open, depth)))
		return false;
	struct recursion_state recursion = {
		.function_is_outermost = builder->recursion.items[open->function].open == 1
	};
	recursion.pair_is_outermost = recursion.function_is_outermost ||
				      place->pair >= thread->active.len ||
				      !thread->active.items[place->pair];
	struct tw_span span;
	tw_account_measure(builder, open, end, &span);
	span.flags = 0;
	add_span(&shared->sums, &shared->sums.edges.items[place->edge],
		 &shared->sums.stacks.items[place->stack], &span, recursion);
	uncertainty += tw_uncertainty_of(&open->start) + builder->drift - open->drift;
	return settle_calls(thread) &&
	       tw_call_counter_add(shared->counters.items[open->function], span.end - span.start,
				   uncertainty, shared->sums.unit);
}

__attribute__((flatten)) void tw_accumulate_return(struct tw_builder *builder, size_t depth,
						   tw_time time, tw_time uncertainty,
						   uint64_t instructions)
{
	struct tw_instant end = { .when.time = time, .instructions = instructions };
	if (__builtin_expect(!accumulate_return(builder, depth, end, uncertainty), false))
		check(builder, false);
}

// Moves the thread's edges without a caller to the shared ones, as calls by `caller`.
static bool move_roots(struct tw_thread_accumulator *thread, uint32_t caller)
{
	tw_vec_each(root, &thread->roots) {
		struct tw_span_place place;
		if (!find_edge(thread->shared, caller, root->callee, 0, &place))
			return false;
		tw_edge_add(&thread->shared->sums.edges.items[place.edge], root);
	}
	thread->roots.len = 0;
	tw_map_free(&thread->root_of);
	return true;
}

void tw_accumulate_forget(struct tw_builder *builder, struct tw_open_span *open)
{
	struct tw_thread_accumulator *thread = builder->accumulator;
	if (!open->place.pair)
		return;
	thread->active.items[open->place.pair]--;
	open->place.pair = 0;
	if (open->first_call == NO_CALLS)
		return;
	// The calls that led to it are again the last that ended, so that it can take them anew.
	check(builder, settle_calls(thread));
	thread->ended = open->first_call;
	thread->end.time = open->start.time;
	thread->end.uncertainty = tw_uncertainty_of(&open->start) + open->drift;
	thread->end.depth = open - builder->stack.items;
}

void tw_accumulate_inferred_caller(struct tw_builder *builder)
{
	struct tw_thread_accumulator *thread = builder->accumulator;
	thread->end.depth++;
	check(builder, move_roots(thread, builder->stack.items->function));
}

void tw_accumulate_segment_end(struct tw_builder *builder)
{
	struct tw_thread_accumulator *thread = builder->accumulator;
	struct tw_accumulator *shared = thread->shared;
	if (!shared->cache)
		shared->cache = calloc(1 << CACHE_BITS, sizeof(*shared->cache));
	check(builder, shared->cache && (builder->failed || (settle_calls(thread) &&
							     move_roots(thread, TW_NO_CALLER))));
}

bool tw_accumulator_prepare(struct tw_builder *builder)
{
	return place_spans_below(builder, builder->stack.len);
}

#define COPY(to, from) \
	(tw_vec_fill(to, (from)->len) && \
	 (!(from)->len || \
	  memcpy((to)->items, (from)->items, (from)->len * tw_vec_item_size(from))))

bool tw_accumulator_copy(const struct tw_accumulator *accumulator, struct tw_summary *out)
{
	const struct tw_summary *sums = &accumulator->sums;
	*out = (struct tw_summary){ .unit = sums->unit,
				    .totals = sums->totals,
				    .bytes = sums->bytes,
				    .knows_off_cpu = sums->knows_off_cpu,
				    .lacks_stacks = sums->lacks_stacks };
	if (!tw_code_ranges_add(&out->ranges, &sums->ranges) || !COPY(&out->costs, &sums->costs) ||
	    !COPY(&out->edges, &sums->edges) || !COPY(&out->stacks, &sums->stacks) ||
	    !tw_vec_fill(&out->histograms, accumulator->counters.len))
		return false;
	for (size_t i = 0; i < accumulator->counters.len; i++)
		if (accumulator->counters.items[i] &&
		    !tw_call_counter_read(accumulator->counters.items[i],
					  &out->histograms.items[i]))
			return false;
	return true;
}

static bool add_ended_calls(const struct tw_thread_accumulator *thread, struct tw_summary *copy)
{
	for (size_t i = thread->ended; i < thread->calls.len; i++) {
		const struct tw_unsettled_call *call = &thread->calls.items[i];
		tw_cleanup(tw_call_counter_free) struct tw_call_counter counter = { 0 };
		if (!count_call(thread, call, &counter) ||
		    !tw_call_counter_read(&counter, &copy->histograms.items[call->function]))
			return false;
	}
	return true;
}

// Goes from the outermost span inwards, so the first of a function or a pair is its outermost.
bool tw_accumulator_add_open(const struct tw_builder *builder, struct tw_summary *copy)
{
	const struct tw_thread_accumulator *thread = builder->accumulator;
	tw_cleanup(tw_map_free) struct tw_map functions = { 0 }, pairs = { 0 };
	struct tw_instant now = tw_builder_instant(builder);
	tw_vec_each(open, &builder->stack) {
		uint64_t *function = tw_map_insert(&functions, open->function);
		uint64_t *pair = tw_map_insert(&pairs, open->place.pair);
		if (!function || !pair)
			return false;
		struct recursion_state recursion = { !(*function)++, !(*pair)++,
						     open->sequence & TW_SEQUENCE_INFERRED };
		struct tw_span span;
		tw_account_measure(builder, open, now, &span);
		span.flags = open->flags | TW_SPAN_CUT_END;
		span.unique = recursion.function_is_outermost ? span.unique : 0;
		if (open != tw_vec_last(&builder->stack)) {
			span.self -= now.when.time - open[1].start.time;
			span.self_instructions -= now.instructions - open[1].first_instruction;
		}
		add_span(copy, &copy->edges.items[open->place.edge],
			 &copy->stacks.items[open->place.stack], &span, recursion);
	}
	tw_vec_each(root, &thread->roots)
		if (!tw_vec_push(&copy->edges, *root))
			return false;
	return add_ended_calls(thread, copy);
}

void tw_accumulator_free(struct tw_accumulator *accumulator)
{
	tw_summary_free(&accumulator->sums);
	tw_vec_each(counter, &accumulator->counters) {
		if (*counter)
			tw_call_counter_free(*counter);
		free(*counter);
	}
	tw_vec_free(&accumulator->counters);
	tw_map_free(&accumulator->stacks);
	tw_map_free(&accumulator->pairs);
	tw_map_free(&accumulator->sites);
	tw_map_free(&accumulator->edges);
	free(accumulator->cache);
}

void tw_thread_accumulator_free(struct tw_thread_accumulator *thread)
{
	tw_vec_free(&thread->active);
	tw_vec_free(&thread->roots);
	tw_map_free(&thread->root_of);
	tw_vec_free(&thread->calls);
}
