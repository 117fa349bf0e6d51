/* ancestry.h: the spans that are open around each span of a TW_BY_ENTRY walk.
 *
 * A chosen call has no ancestors here, whatever its depth. A zeroed ancestry is empty; empty it
 * again when a track begins. */
#pragma once

#include "base/vec.h"
#include "decoder/span.h"

struct tw_ancestor {
	tw_time end;
	uint32_t depth, function;
	uint64_t mark; // the user's own
};

typedef TW_VEC(struct tw_ancestor) tw_ancestry;

// Takes off the innermost ancestor if `span` lies outside it, or is null. Call it until it gives
// null; what it gives lasts until the next push.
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

// Leaves all that `span` lies outside. Gives its parent, or null.
static inline const struct tw_ancestor *tw_ancestry_parent(tw_ancestry *open,
							   const struct tw_span *span)
{
	while (tw_ancestry_leave(open, span))
		;
	return open->len ? tw_vec_last(open) : NULL;
}

static inline bool tw_ancestry_push(tw_ancestry *open, const struct tw_span *span, uint64_t mark,
				    struct tw_error *err)
{
	struct tw_ancestor ancestor = { span->end, span->depth, span->function, mark };
	return tw_vec_push(open, ancestor) || tw_fail_memory(err);
}
