/* ancestry.h: the stack of spans that enclose the current one, for spans read in TW_BY_ENTRY order.
 *
 * Only pushed spans are on it, so a call that a filter selects has no ancestors, whatever its
 * depth. A zeroed stack is empty; empty it again at the start of each track. */
#pragma once

#include "base/vec.h"
#include "decoder/span.h"

struct tw_ancestor {
	tw_time end;
	uint32_t depth, function;
	uint64_t data; // as given to tw_ancestry_push
};

typedef TW_VEC(struct tw_ancestor) tw_ancestry;

// Pops the innermost ancestor, unless it is the parent of `span`; a null span has no parent. Call
// it until it returns null. The result is valid until the next push.
static inline const struct tw_ancestor *tw_ancestry_leave(tw_ancestry *open,
							  const struct tw_span *span)
{
	if (!open->len)
		return NULL;
	const struct tw_ancestor *last = tw_vec_last(open);
	if (span && span->depth == last->depth + 1 && span->end <= last->end)
		return NULL;
	open->len--;
	return last;
}

// Pops the ancestors that ended before `span`. Returns its parent, or null.
static inline const struct tw_ancestor *tw_ancestry_parent(tw_ancestry *open,
							   const struct tw_span *span)
{
	while (tw_ancestry_leave(open, span))
		;
	return open->len ? tw_vec_last(open) : NULL;
}

static inline bool tw_ancestry_push(tw_ancestry *open, const struct tw_span *span, uint64_t data,
				    struct tw_error *err)
{
	struct tw_ancestor ancestor = { span->end, span->depth, span->function, data };
	return tw_vec_push(open, ancestor) || tw_fail_memory(err);
}
