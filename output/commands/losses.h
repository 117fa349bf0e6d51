/* losses.h: says in words what a selection lacks, and what would help. */
#pragma once

#include "base/buffer.h"
#include "decoder/timeline/losses.h"

// Appends a clause for each loss, joined by semicolons. `losses` are those of `filter`.
void tw_losses_describe(struct tw_timeline *timeline, const struct tw_filter *filter,
			unsigned losses, struct tw_buffer *out);
// What to do about the gaps that have been decoded so far.
const char *tw_gaps_remedy(const struct tw_timeline *timeline, const struct tw_filter *filter);
