/* branch_buffer.h: the branches that one chunk decodes to. */
#pragma once

#include "decoder/branch.h"
#include "decoder/pt/kernel_time.h"

// Consecutive branches of one segment that ran under the same mappings.
struct tw_branch_run {
	size_t first; // its index in `branches`; it ends where the next run starts
	const struct tw_view *view;
	double cycles_per_ns;
	bool opens_segment;
	bool from_psb; // its first branch is a resume that only restates the IP, from a PSB+
};

typedef TW_VEC(struct tw_branch) tw_branches;

struct tw_branch_buffer {
	tw_branches branches;
	TW_VEC(struct tw_branch_run) runs;
	struct tw_totals totals; // `last` is the time of the last packet, and `first` is not set
	struct tw_segment_ends ends; // of the whole chunk; `bytes` counts those of each segment
	bool failed;                 // memory ran out
};

static inline void tw_branch_buffer_free(struct tw_branch_buffer *buffer)
{
	tw_vec_free(&buffer->branches);
	tw_vec_free(&buffer->runs);
}
