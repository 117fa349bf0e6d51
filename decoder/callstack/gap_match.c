#include "decoder/callstack/gap_match.h"

// The most calls or returns by which one gap can move the stack and still be lined up.
enum { MAX_SHIFT = 4096 };

// Stands for the gap of an unknown that a longjmp or an exception has left.
#define NO_GAP UINT32_MAX

static bool push(struct tw_gap_matcher *matcher, struct tw_assumed_frame frame)
{
	if (!tw_vec_fill(&matcher->functions, (size_t)frame.function + 1) ||
	    !tw_vec_push(&matcher->stack, frame))
		return false;
	struct tw_function_record *record = &matcher->functions.items[frame.function];
	if (!frame.is_unknown && record->frames++)
		record->ambiguous = true;
	return true;
}

static struct tw_assumed_frame pop(struct tw_gap_matcher *matcher)
{
	struct tw_assumed_frame frame = matcher->stack.items[--matcher->stack.len];
	matcher->functions.items[frame.function].frames -= !frame.is_unknown;
	matcher->known = TW_MIN(matcher->known, matcher->stack.len);
	return frame;
}

// Drops all but `kept` entries. Each frame ended in the gap of the nearest unknown above it, and
// each of those gaps is spanned by the frame that is left on top, if there is one.
static void drop_to(struct tw_gap_matcher *matcher, size_t kept)
{
	for (uint32_t gap = NO_GAP; matcher->stack.len > kept;) {
		struct tw_assumed_frame frame = pop(matcher);
		gap = frame.is_unknown ? frame.gap : gap;
		struct tw_gap_verdict *verdict =
			gap == NO_GAP ? NULL : &matcher->verdicts.items[gap];
		if (!frame.is_unknown && frame.gap < TW_MIN(gap, matcher->verdicts.len))
			matcher->functions.items[frame.function].ambiguous = true;
		if (verdict && kept) {
			verdict->ended += !frame.is_unknown;
			verdict->spanned = true;
			verdict->survivor = matcher->stack.items[kept - 1].function;
		}
	}
}

// `seen[skipped]` is the frame `stack[index]`.
struct alignment {
	size_t skipped, index;
	int64_t cost;
};

static bool may_be_same(const struct tw_seen_frame *seen, const struct tw_assumed_frame *assumed)
{
	return !seen->at_entry && seen->function == assumed->function &&
	       (!seen->return_address || !assumed->return_address ||
		seen->return_address == assumed->return_address);
}

// Considers the alignment in which `seen[last]` is `stack[bottom]`, and as many of the frames above
// them as agree, up to `stack[top]`.
static void consider(const struct tw_gap_matcher *matcher, const struct tw_seen_frame *seen,
		     size_t last, size_t bottom, size_t top, struct alignment *best)
{
	size_t same = 0, most = TW_MIN(last, top - bottom) + 1;
	// Deep recursion agrees with itself at any shift, so check only what could be the best.
	int64_t cost = (int64_t)(last + matcher->stack.len - bottom);
	if (cost - 3 * (int64_t)most >= best->cost)
		return;
	while (same < most && may_be_same(&seen[last - same], &matcher->stack.items[bottom + same]))
		same++;
	// Each frame that agrees saves a lost call and a lost return, and is evidence besides.
	cost -= 3 * (int64_t)same;
	if (same && cost < best->cost)
		*best = (struct alignment){ last + 1 - same, bottom + same - 1, cost };
}

// `seen` is a chain of `count` frames, each of which returned to the next. An alignment must agree
// down to the end of that chain, or to the next unknown in the stack.
static bool align(const struct tw_gap_matcher *matcher, const struct tw_seen_frame *seen,
		  size_t count, struct alignment *best)
{
	const struct tw_assumed_frame *stack = matcher->stack.items;
	size_t len = matcher->stack.len, lowest = len - TW_MIN(len, MAX_SHIFT + count);
	*best = (struct alignment){ .cost = INT64_MAX };
	for (size_t index = len, top = len; index-- > lowest;) {
		if (stack[index].is_unknown) {
			top = index;
			continue;
		}
		if ((int64_t)(len - index) - 2 * (int64_t)count > best->cost)
			break;
		consider(matcher, seen, count - 1, index, top - 1, best);
		if (index && !stack[index - 1].is_unknown)
			continue;
		for (size_t last = 0; last + 1 < TW_MIN(count, top - index + MAX_SHIFT); last++)
			consider(matcher, seen, last, index, top - 1, best);
	}
	return best->cost != INT64_MAX;
}

// Adds a frame that is none of those in the stack. It began in the gap of the unknown on top.
static bool add_new(struct tw_gap_matcher *matcher, const struct tw_seen_frame *seen)
{
	struct tw_assumed_frame frame = { .function = seen->function,
					  .gap = matcher->verdicts.len };
	uint32_t gap = matcher->stack.len ? tw_vec_last(&matcher->stack)->gap : NO_GAP;
	if (gap != NO_GAP) {
		struct tw_gap_verdict *verdict = &matcher->verdicts.items[gap];
		if (!tw_vec_push(&verdict->entered, *seen))
			return false;
		frame.gap = gap + 1;
		frame.entered = verdict->entered.len;
	}
	return push(matcher, frame);
}

// The outermost frame that is new since a gap may have replaced `old` by a tail call.
static bool took_over(struct tw_gap_matcher *matcher, const struct tw_gap_verdict *verdict,
		      const struct tw_assumed_frame *old)
{
	const struct tw_seen_frame *new =
		verdict->entered.len ? tw_vec_last(&verdict->entered) : NULL;
	// An interrupt may return to the same address as a call does, but makes no tail call.
	if (new && (old->function == TW_FUNCTION_KERNEL || new->function == TW_FUNCTION_KERNEL))
		return false;
	return new && !old->is_unknown && old->return_address &&
	       old->return_address == new->return_address && old->function != new->function &&
	       (new->function == TW_FUNCTION_UNKNOWN ||
		tw_reachable(&matcher->reachability, old->function, 0) & TW_REACH_TAIL_CALL);
}

// `seen` is `stack[index]`, which settles every unknown above that.
static void settle(struct tw_gap_matcher *matcher, size_t index, const struct tw_seen_frame *seen)
{
	size_t unknown = matcher->stack.len - 1, below = unknown;
	uint32_t gap = matcher->stack.items[unknown].gap;
	struct tw_gap_verdict *verdict = gap == NO_GAP ? NULL : &matcher->verdicts.items[gap];
	while (--below > index && !matcher->stack.items[below].is_unknown)
		continue;
	if (verdict && below == index &&
	    took_over(matcher, verdict, &matcher->stack.items[index + 1])) {
		verdict->survivor_address = verdict->entered.items[--verdict->entered.len].address;
		drop_to(matcher, index + 2);
		pop(matcher);
		return;
	}
	if (verdict)
		verdict->survivor_address = seen->address;
	drop_to(matcher, index + 1);
}

// The frame on top has returned to an address, or been left in another way.
static bool leave(struct tw_gap_matcher *matcher, uint64_t return_address)
{
	struct tw_assumed_frame frame = pop(matcher);
	if (frame.entered)
		matcher->verdicts.items[frame.gap - 1]
			.entered.items[frame.entered - 1]
			.return_address = return_address;
	return return_address || !matcher->stack.len || tw_vec_last(&matcher->stack)->is_unknown ||
	       push(matcher, (struct tw_assumed_frame){ .gap = NO_GAP, .is_unknown = true });
}

// Places a chain of frames, each of which returned to the next. The last is left on top.
static bool add_chain(struct tw_gap_matcher *matcher, const struct tw_seen_frame *seen,
		      size_t count)
{
	struct alignment match = { 0 };
	size_t matched = 0; // the index in `seen` at which `match` applies
	bool searched = false, found = false;
	for (size_t i = 0; i < count; i++) {
		if (i && !leave(matcher, seen[i - 1].return_address))
			return false;
		if (matcher->stack.len && !tw_vec_last(&matcher->stack)->is_unknown)
			continue;
		if (!searched) {
			found = align(matcher, seen + i, count - i, &match);
			matched = i + match.skipped;
			searched = true;
		}
		if (found && i == matched) {
			settle(matcher, match.index, &seen[i]);
			searched = false;
			continue;
		}
		if (!found && matcher->stack.len && tw_vec_last(&matcher->stack)->gap == NO_GAP)
			drop_to(matcher, 0);
		if (!add_new(matcher, &seen[i]))
			return false;
	}
	return true;
}

bool tw_gap_matcher_add(struct tw_gap_matcher *matcher, const struct tw_call_stack *stack,
			bool ended)
{
	const struct tw_seen_frame *seen = stack->seen.items;
	const struct tw_frame *frame = stack->frames.items + 1;
	for (size_t first = 0, end; first < stack->seen.len; first = end) {
		end = first + 1;
		if (!seen[first].address) {
			drop_to(matcher, 0);
			continue;
		}
		while (end < stack->seen.len && seen[end - 1].return_address)
			end++;
		if (!add_chain(matcher, seen + first, end - first))
			return false;
		bool is_open = end == stack->seen.len && frame <= stack->top;
		if (!is_open && !leave(matcher, 0))
			return false;
		if (!is_open)
			continue;
		// It may have made tail calls since it was first seen.
		struct tw_assumed_frame bottom = pop(matcher);
		bottom.function = frame++->function;
		if (!push(matcher, bottom))
			return false;
	}
	uint32_t gap = matcher->verdicts.len;
	for (; frame <= stack->top; frame++)
		if (tw_frame_is_call(frame) &&
		    !push(matcher,
			  (struct tw_assumed_frame){ .return_address = frame->return_address,
						     .function = frame->function,
						     .gap = gap }))
			return false;
	if (ended)
		drop_to(matcher, 0);
	else if (matcher->stack.len && tw_vec_last(&matcher->stack)->is_unknown &&
		 tw_vec_last(&matcher->stack)->gap == NO_GAP)
		pop(matcher);
	return ended ||
	       (tw_vec_fill(&matcher->verdicts, gap + 1) &&
		push(matcher, (struct tw_assumed_frame){ .gap = gap, .is_unknown = true }));
}

// A verdict changes only while the unknown of its gap is in the stack.
size_t tw_gap_matcher_settled(struct tw_gap_matcher *matcher)
{
	for (; matcher->known < matcher->stack.len; matcher->known++) {
		const struct tw_assumed_frame *frame = &matcher->stack.items[matcher->known];
		if (frame->is_unknown && frame->gap != NO_GAP)
			return frame->gap;
	}
	return matcher->verdicts.len;
}

void tw_gap_matcher_reset(struct tw_gap_matcher *matcher)
{
	tw_vec_each(verdict, &matcher->verdicts)
		tw_vec_free(&verdict->entered);
	matcher->verdicts.len = matcher->functions.len = matcher->stack.len = matcher->known = 0;
}

void tw_gap_matcher_free(struct tw_gap_matcher *matcher)
{
	tw_gap_matcher_reset(matcher);
	tw_vec_free(&matcher->verdicts);
	tw_vec_free(&matcher->functions);
	tw_vec_free(&matcher->stack);
	tw_map_free(&matcher->reachability.known);
}
