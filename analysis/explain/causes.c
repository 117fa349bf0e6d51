/* causes.c: walks the cost tree from the top. A callee that is new, or whose extra calls explain
 * its extra time, is one cause together with its subtree, less any long waits in that. Any other is
 * a cause for its self time. */
#include "analysis/explain/causes.h"

#include "base/cleanup.h"

#include <math.h>

#define MAX_CAUSES 20
#define MIN_SHARE 0.01     // of the extra time, for a cause to be listed
#define MIN_WAIT_SHARE 0.1 // of a subtree's extra time, for a wait in it to be a cause of its own
#define FAULT_ENTRY_TIME (1000.0 * TW_TIME_SCALE)

struct cause_candidate {
	enum tw_cause_kind kind;
	uint32_t node;
	uint32_t hot; // the node in it that has the most self time; of a wait, the wait's own
	double extra;
	bool with_callees;
	double waits; // the time in it that was made into other causes
};

typedef TW_VEC(struct cause_candidate) candidate_list;

struct cause_search {
	struct tw_functions *functions;
	enum tw_unit unit;
	bool counts_instructions, compares;
	bool partial; // the slow call is cut or has a gap
	const struct tw_cost_node *nodes;
	size_t count;
	const struct tw_divergence *divergence;
};

// Probes see a page fault as self time, as may a trace with coarse times. That is put down to
// faults if they explain half of what is extra. The handler's time is measured, but the way into it
// and back is not.
static bool is_faulting(const struct tw_cost_node *node)
{
	const struct tw_mean_cost *slow = &node->sides[TW_SLOW],
				  *typical = &node->sides[TW_TYPICAL];
	if (node->function < TW_FUNCTION_FIRST)
		return node->function == TW_FUNCTION_KERNEL && node->wait.in_fault;
	double more = slow->samples[TW_PAGE_FAULTS] - typical->samples[TW_PAGE_FAULTS];
	double time = slow->fault_time - typical->fault_time + fmax(more, 0) * FAULT_ENTRY_TIME;
	return slow->samples[TW_PAGE_FAULTS] > 0 && time > 0 &&
	       time >= (slow->self - typical->self) / 2;
}

static enum tw_cause_kind kind_of_self_time(const struct cause_search *search,
					    const struct tw_cost_node *node)
{
	const struct tw_mean_cost *slow = &node->sides[TW_SLOW],
				  *typical = &node->sides[TW_TYPICAL];
	if (is_faulting(node))
		return TW_CAUSE_PAGE_FAULTS;
	if (node->function == TW_FUNCTION_KERNEL)
		return TW_CAUSE_KERNEL;
	if (tw_function_is_off_cpu(node->function))
		return TW_CAUSE_OFF_CPU;
	if (tw_function_is_gap(node->function))
		return TW_CAUSE_GAP;
	if (!search->counts_instructions || !search->compares)
		return TW_CAUSE_SELF_TIME;
	// The extra instructions need explain only a tenth of the extra time at the usual rate,
	// since a hot loop and the cold code around it differ severalfold in IPC.
	double more = slow->instructions - typical->instructions;
	bool explains =
		more * typical->self >= 0.1 * (slow->self - typical->self) * typical->instructions;
	bool more_work = more > 0.1 * typical->instructions && explains;
	return more_work || search->unit != TW_UNIT_NS ? TW_CAUSE_MORE_WORK : TW_CAUSE_STALL;
}

static struct cause_candidate examine(const struct cause_search *search, uint32_t index)
{
	const struct tw_cost_node *node = &search->nodes[index];
	const struct tw_mean_cost *slow = &node->sides[TW_SLOW],
				  *typical = &node->sides[TW_TYPICAL];
	struct cause_candidate whole = { .node = index,
					 .hot = index,
					 .extra = slow->total - typical->total,
					 .with_callees = true };
	bool is_code = node->function >= TW_FUNCTION_FIRST;
	if (search->compares && index && is_code && typical->calls == 0) {
		whole.kind = TW_CAUSE_NEW_CALLEE;
		return whole;
	}
	double times = is_code && typical->calls > 0 ? slow->calls / typical->calls : 1;
	double waited = slow->waits - times * typical->waits;
	// The root has more calls only by recursion, and then its callees make better causes.
	if (index && times >= 1.5 && (times - 1) * typical->total >= whole.extra / 4 &&
	    waited < whole.extra / 2) {
		whole.kind = TW_CAUSE_MORE_CALLS;
		return whole;
	}
	struct cause_candidate own = { kind_of_self_time(search, node), index, index,
				       .extra = slow->self - typical->self };
	if (times >= 10 || (times >= 1.5 && (times - 1) * typical->self >= own.extra / 4))
		own.kind = TW_CAUSE_MORE_CALLS;
	return own;
}

// If a wait inside `owner` is long, and is not just that of each call, makes it a cause of its own.
static bool split_wait(const struct cause_search *search, struct cause_candidate *owner,
		       uint32_t index, struct cause_candidate *out)
{
	const struct tw_cost_node *node = &search->nodes[index];
	const struct tw_mean_cost *top = search->nodes[owner->node].sides;
	bool is_new = owner->kind == TW_CAUSE_NEW_CALLEE;
	double times = is_new ? 0 : top[TW_SLOW].calls / top[TW_TYPICAL].calls;
	double extra = node->sides[TW_SLOW].self - times * node->sides[TW_TYPICAL].self;
	if (!(tw_function_is_wait(node->function) || is_faulting(node)) ||
	    extra < MIN_WAIT_SHARE * (top[TW_SLOW].total - top[TW_TYPICAL].total))
		return false;
	*out = (struct cause_candidate){ kind_of_self_time(search, node),
					 is_new ? owner->node : index, index, extra,
					 .with_callees = is_new };
	owner->extra -= extra;
	owner->waits += extra;
	return true;
}

static bool find_candidates(const struct cause_search *search, candidate_list *out)
{
	// For each node, the candidate + 1 whose subtree it is in.
	tw_cleanup(tw_free) uint32_t *owners = calloc(search->count, sizeof(*owners));
	for (uint32_t i = 0; owners && i < search->count; i++) {
		const struct tw_mean_cost *slow = &search->nodes[i].sides[TW_SLOW];
		owners[i] = out->len ? owners[search->nodes[i].parent] : 0;
		// A signal handler is not the doing of the callee that it happens to interrupt.
		if (owners[i] && search->nodes[i].is_handler &&
		    search->nodes[i].sides[TW_TYPICAL].calls == 0) {
			out->items[owners[i] - 1].extra -= slow->total;
			out->items[owners[i] - 1].waits += slow->total;
			owners[i] = 0;
		}
		if (owners[i]) {
			struct cause_candidate *owner = &out->items[owners[i] - 1], wait;
			if (split_wait(search, owner, i, &wait)) {
				if (!tw_vec_push(out, wait))
					return false;
			} else if (slow->self > search->nodes[owner->hot].sides[TW_SLOW].self) {
				owner->hot = i;
			}
		} else if (slow->calls > 0 && !tw_node_is_kernel_code(&search->nodes[i])) {
			if (!tw_vec_push(out, examine(search, i)))
				return false;
			struct cause_candidate *owner = tw_vec_last(out), faults;
			owners[i] = owner->with_callees ? out->len : 0;
			// Under probes, the subtree's own root may be what faults.
			if (owners[i] && split_wait(search, owner, i, &faults) &&
			    !tw_vec_push(out, faults))
				return false;
		}
	}
	return owners;
}

// Code ran during a gap. So work that a typical call lacks may lie in its gaps, and the slow call's
// gaps are extra time only as far as they are longer than the usual work that they hide.
static void allow_for_gaps(const struct cause_search *search, candidate_list *candidates)
{
	const struct tw_mean_cost *root = search->nodes->sides;
	double unexplained = root[TW_SLOW].total - root[TW_TYPICAL].total, in_gaps = 0;
	tw_vec_each(candidate, candidates) {
		if (candidate->kind <= TW_CAUSE_MORE_WORK &&
		    candidate->extra <= root[TW_TYPICAL].gaps)
			candidate->extra = 0;
		if (candidate->kind == TW_CAUSE_GAP)
			in_gaps += fmax(candidate->extra, 0);
		else
			unexplained -= fmax(candidate->extra, 0);
	}
	tw_vec_each(candidate, candidates)
		if (candidate->kind == TW_CAUSE_GAP && in_gaps > fmax(unexplained, 0))
			candidate->extra *= fmax(unexplained, 0) / in_gaps;
}

static int largest_first(const void *a, const void *b)
{
	const struct cause_candidate *left = a, *right = b;
	int order = TW_COMPARE(right->extra, left->extra);
	return order ? order : TW_COMPARE(left->node, right->node);
}

// The nearest node at or above this one that is no pseudo-function, such as [kernel], nor inside
// that.
static uint32_t code_at(const struct cause_search *search, uint32_t node)
{
	while (node &&
	       (search->nodes[node].function < TW_FUNCTION_FIRST || search->nodes[node].entry))
		node = search->nodes[node].parent;
	return node;
}

// The call site if the call itself is the cause; else where the function is defined.
static struct tw_line find_line(const struct cause_search *search,
				const struct cause_candidate *candidate)
{
	const struct tw_cost_node *node = &search->nodes[code_at(search, candidate->node)];
	struct tw_line line;
	if (!candidate->with_callees)
		return tw_function_line(search->functions, node->function, &line)
			       ? line
			       : (struct tw_line){ 0 };
	struct tw_image *image =
		tw_functions_get(search->functions, search->nodes[node->parent].function).image;
	bool found = image && node->call_site && tw_image_line_at(image, node->call_site, &line);
	return found ? line : (struct tw_line){ 0 };
}

// The branch that led to a cause: the first to diverge in its function, or in the nearest caller.
static struct tw_addr_location find_turn(const struct cause_search *search,
					 const struct cause_candidate *candidate)
{
	uint32_t node =
		candidate->with_callees ? search->nodes[candidate->node].parent : candidate->node;
	bool by_branch = candidate->with_callees || candidate->kind == TW_CAUSE_MORE_WORK ||
			 candidate->kind == TW_CAUSE_MORE_CALLS;
	for (size_t up = 0; by_branch && node != TW_NO_PATH && up < TW_CAUSE_FRAMES; up++) {
		const struct tw_addr_location *turn = tw_divergence_turn(
			search->divergence,
			tw_function_name(search->functions, search->nodes[node].function));
		if (turn)
			return *turn;
		node = search->nodes[node].parent;
	}
	return (struct tw_addr_location){ 0 };
}

// The loop or the stall that a cause comes down to, if there is a clear one.
static const struct tw_branch_site *find_site(const struct cause_search *search,
					      const struct tw_cause *cause)
{
	bool loop = cause->kind == TW_CAUSE_MORE_WORK;
	if (!loop && cause->kind != TW_CAUSE_STALL)
		return NULL;
	const struct tw_branch_site *site = tw_divergence_site(
		search->divergence, tw_function_name(search->functions, cause->subject), loop);
	return site && (loop ? site->loops >= 2
			     : site->time - site->typical_time >= cause->extra / 2)
		       ? site
		       : NULL;
}

static struct tw_cause make_cause(const struct cause_search *search,
				  const struct cause_candidate *candidate, tw_time all_extra)
{
	const struct tw_cost_node *nodes = search->nodes, *node = &nodes[candidate->node];
	const struct tw_mean_cost *slow = &node->sides[TW_SLOW],
				  *typical = &node->sides[TW_TYPICAL];
	bool waits = tw_cause_is_wait(candidate->kind);
	bool subtree = candidate->with_callees;
	uint32_t frame = waits ? candidate->hot : candidate->node;
	double time = waits     ? nodes[frame].sides[TW_SLOW].self
		      : subtree ? slow->total - candidate->waits
				: slow->self;
	struct tw_cause cause = {
		.kind = candidate->kind,
		.with_callees = subtree,
		.ambiguous = candidate->kind == TW_CAUSE_STALL &&
			     slow->uncertainty > candidate->extra / 2,
		.partial = candidate->kind == TW_CAUSE_MORE_CALLS ? search->partial : slow->partial,
		.without_waits = candidate->waits > 0,
		.subject = node->function,
		.caller = subtree ? nodes[code_at(search, node->parent)].function : 0,
		.function = nodes[code_at(search, frame)].function,
		.time = tw_time_round(time),
		.typical_time = tw_time_round(subtree ? typical->total : typical->self),
		.extra = tw_time_round(candidate->extra),
		.calls = llround(slow->calls),
		.instructions = llround(slow->instructions),
		.typical_calls = typical->calls,
		.typical_instructions = typical->instructions,
		.turn = find_turn(search, candidate),
		.node = frame,
		.is_handler = subtree && node->is_handler,
		.is_hold = nodes[frame].function == TW_FUNCTION_HELD,
		.wait = nodes[frame].wait,
		.waits = nodes[frame].sides[TW_SLOW].calls,
		.typical_waits = nodes[frame].sides[TW_TYPICAL].calls,
		.kernel = tw_kernel_path_find(search->functions, nodes, search->count, frame),
	};
	cause.share = fmin((double)cause.extra / (double)all_extra, 1);
	cause.site = find_site(search, &cause);
	cause.line = cause.site ? cause.site->place.line : find_line(search, candidate);
	uint32_t hot = code_at(search, candidate->hot);
	if (subtree && hot != candidate->node &&
	    nodes[candidate->hot].sides[TW_SLOW].self > time / 2)
		cause.hottest = nodes[hot].function;
	if (nodes[frame].entry)
		frame = nodes[frame].entry;
	for (; frame && cause.frame_count < TW_CAUSE_FRAMES; frame = nodes[frame].parent)
		cause.frames[cause.frame_count++] = nodes[frame].function;
	cause.frames_omitted = frame;
	return cause;
}

bool tw_causes_find(struct tw_timeline *timeline, const tw_cost_tree *tree,
		    const struct tw_divergence *divergence, tw_time unseen, tw_causes *out,
		    struct tw_error *err)
{
	const struct tw_mean_cost *root = tree->items->sides;
	struct cause_search search = {
		.functions = tw_timeline_functions(timeline),
		.unit = tw_timeline_unit(timeline),
		.counts_instructions =
			tw_source_caps(tw_timeline_recording(timeline)->setup.source)->has_branches,
		.compares = root[TW_TYPICAL].calls > 0,
		.nodes = tree->items,
		.count = tree->len,
		.divergence = divergence,
	};
	tw_vec_each(node, tree)
		search.partial |= node->sides[TW_SLOW].partial;
	tw_cleanup(tw_vec_free) candidate_list candidates = { 0 };
	if (!find_candidates(&search, &candidates))
		return tw_fail_memory(err);
	allow_for_gaps(&search, &candidates);
	tw_vec_sort(&candidates, largest_first);
	tw_time extra = tw_cost_tree_extra(tree);
	tw_vec_each(candidate, &candidates) {
		if (extra <= 0 || out->len == MAX_CAUSES || candidate->extra < 1 ||
		    (out->len && candidate->extra < MIN_SHARE * (double)extra))
			break;
		if (!tw_vec_push(out, make_cause(&search, candidate, tw_time_sum(extra, unseen))))
			return tw_fail_memory(err);
	}
	return true;
}
