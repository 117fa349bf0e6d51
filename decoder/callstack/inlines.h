/* inlines.h: finds where, between two branches, inlined functions begin and end.
 *
 * No packet marks those places, so their times are estimates between the branches around them. */
#pragma once

#include "decoder/callstack/frames.h"

// An instruction at which the inlined functions may change.
struct tw_inline_step {
	const struct tw_inlined *copy;
	uint64_t address; // in the image
	uint32_t before;  // instructions before it, in its tw_inline_block
};

// Straight-line code. Its steps are worked out once.
struct tw_inline_block {
	const struct tw_image *image;
	uint64_t address;
	uint32_t instructions;
	size_t first_step, steps;
};

// A frame's current loop iteration: its last backward branch, from `high` to `low` in its image.
struct tw_iteration {
	uint64_t low, high;
	uint64_t number, frame_id;
	const struct tw_inlined *copy; // that holds the branch
};

struct tw_inlines {
	TW_VEC(struct tw_iteration) iterations; // by frame
	uint64_t iteration_count;
	struct tw_map
		counted_in; // by inlined copy: the last iteration that counted as a call of it
	struct tw_map block_index;
	TW_VEC(struct tw_inline_block) blocks;
	TW_VEC(struct tw_inline_step) steps;
	struct tw_map instructions_in; // by image
};

// Follows the code from `address` up to a branch. It moves the clock over all but the last step
// of it, whose instructions it returns.
uint32_t tw_inlines_follow(struct tw_inlines *inlines, struct tw_call_stack *stack,
			   uint64_t address, const struct tw_branch *branch);

// Says how to get debug info, if most of the code that ran has none.
void tw_inlines_advise(const struct tw_inlines *inlines);
void tw_inlines_free(struct tw_inlines *inlines);
