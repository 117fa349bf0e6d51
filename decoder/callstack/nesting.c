#include "decoder/callstack/nesting.h"

bool tw_nesting_find(struct tw_nesting *nesting, const struct tw_branch_batch *batch)
{
	const uint32_t count = batch->len;
	if (!tw_vec_reserve(&nesting->lengths, count + 1) ||
	    !tw_vec_reserve(&nesting->open, count + 2))
		return false;
	const struct tw_branch *branch = nesting->first = batch->items;
	uint32_t *lengths = nesting->lengths.items;
	struct tw_nested_call *bottom = nesting->open.items, *top = bottom;
	*bottom = (struct tw_nested_call){ .index = count }; // a spare element of `lengths`
	// The order of calls and returns is unpredictable, so every branch does the stores of both.
	for (uint32_t i = 0; i < count; i++, branch++) {
		size_t calls = branch->kind == TW_BRANCH_CALL;
		size_t returns = branch->kind == TW_BRANCH_RETURN;
		if (((top->return_address ^ branch->to) & -returns) | (returns & (top == bottom)) |
		    (branch->kind > TW_BRANCH_NOT_TAKEN)) {
			top = bottom;
			continue;
		}
		lengths[i] = 0;
		lengths[top->index] = (i - top->index) & -returns;
		top[1] = (struct tw_nested_call){ branch->from + branch->len, i };
		top = top + calls - returns;
	}
	return true;
}

void tw_nesting_free(struct tw_nesting *nesting)
{
	tw_vec_free(&nesting->lengths);
	tw_vec_free(&nesting->open);
}
