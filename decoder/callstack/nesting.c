#include "decoder/callstack/nesting.h"

bool tw_nesting_find(struct tw_nesting *nesting, const struct tw_branch_batch *batch)
{
	const uint32_t count = batch->len;
	if (!tw_vec_reserve(&nesting->lengths, count) || !tw_vec_reserve(&nesting->open, count))
		return false;
	const struct tw_branch *branch = nesting->first = batch->items;
	uint32_t *lengths = nesting->lengths.items;
	struct tw_nested_call *bottom = nesting->open.items, *top = bottom;
	for (uint32_t i = 0; i < count; i++, branch++) {
		if (branch->kind == TW_BRANCH_CALL) {
			lengths[i] = 0;
			*top++ = (struct tw_nested_call){ branch->from + branch->len, i };
		} else if (branch->kind == TW_BRANCH_RETURN && top > bottom &&
			   top[-1].return_address == branch->to) {
			top--;
			lengths[top->index] = i - top->index;
		} else if (branch->kind == TW_BRANCH_RETURN || branch->kind > TW_BRANCH_NOT_TAKEN) {
			top = bottom;
		}
	}
	return true;
}

void tw_nesting_free(struct tw_nesting *nesting)
{
	tw_vec_free(&nesting->lengths);
	tw_vec_free(&nesting->open);
}
