/* nesting.h: finds the calls of a batch that return within it, with nothing odd in between.
 *
 * Such a call leaves the stack as it found it, so a survey need not follow what runs inside. */
#pragma once

#include "decoder/branch.h"

struct tw_nested_call {
	uint64_t return_address;
	uint32_t index; // of its branch
};

// Zero it before the first use.
struct tw_nesting {
	const struct tw_branch *first;
	TW_VEC(uint32_t) lengths; // by branch
	TW_VEC(struct tw_nested_call) open;
};

// False when memory runs out.
bool tw_nesting_find(struct tw_nesting *nesting, const struct tw_branch_batch *batch);
void tw_nesting_free(struct tw_nesting *nesting);

// How many branches after a call its return is, if all between them are jumps, or calls that return
// to their own return addresses. Otherwise 0.
static inline uint32_t tw_nesting_length(const struct tw_nesting *nesting,
					 const struct tw_branch *call)
{
	return nesting->lengths.items[call - nesting->first];
}
