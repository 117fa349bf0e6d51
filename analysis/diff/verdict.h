/* verdict.h: estimates each change in a comparison, and judges whether it is noise. */
#pragma once

#include "analysis/diff/comparison.h"

// Fills in and sorts the rows. Call it once, after tw_comparison_read.
void tw_comparison_judge(struct tw_comparison *comparison);
// The change in a function's self time, for each call or region if `divisors` differ.
tw_time tw_comparison_self_change(const struct tw_comparison *comparison,
				  const struct tw_comparison_row *row);
