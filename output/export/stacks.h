/* stacks.h: the chosen spans as distinct call stacks with whole costs, for profile formats.
 *
 * Invariant: the costs of the stacks that end in a function add up to its self time, rounded. */
#pragma once

#include "output/export/export.h"
#include "output/export/labels.h"

// These formats spell out each stack, which takes the square of a recursion's depth. So past this
// many frames, a function that is already on a stack is repeated only as its last frame.
#define TW_STACK_DEPTH 512

struct tw_stack {
	const uint32_t *frames; // indexes of labels, innermost first
	size_t len;
	uint64_t self; // in whole units
	uint64_t calls, instructions;
};

typedef bool tw_stack_fn(void *context, const struct tw_stack *stack, struct tw_error *err);

bool tw_export_stacks(const struct tw_export *job, struct tw_labels *labels, tw_stack_fn *visit,
		      void *context, struct tw_error *err);

// Rounds one part of a sum so that the rounded parts add up to the rounded sum, which it keeps.
static inline uint64_t tw_whole_part(tw_time *sum, tw_time part)
{
	uint64_t before = tw_whole_units(*sum);
	tw_time_add(sum, part);
	return tw_whole_units(*sum) - before;
}
